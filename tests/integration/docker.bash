# shellcheck shell=bash
# Real container engines in a lab. One engine and one default instance of egressctl serve a whole
# file, since the engine's runtime entries name no other.

readonly ENGINE=$LAB/engine WRAPPER=/usr/local/bin/egressctl-runtime

# Engines write machine-wide sysctls, and keep their data in /var/lib and /opt. This also installs
# the manual's policy and runtime entry.
isolate_engine() {
    local path

    use_default_instance
    mkdir -p "$ENGINE"
    for path in /var/lib /opt; do
        mount -n -t tmpfs lab "$path"
    done
    for path in /proc/sys/{kernel,vm,fs}; do
        mount -n --bind -o ro "$path" "$path"
    done
    for path in /proc/sys/kernel/keys/root_max{keys,bytes}; do
        echo 25000000 >"$ENGINE/${path##*/}"
        mount -n --bind "$ENGINE/${path##*/}" "$path"
    done
    # Where the manual has it.
    mount -n -t tmpfs -o mode=755 lab /usr/local/bin
    ln -s "$LAB/bin/egressctl" /usr/local/bin/
    mkdir -p /etc/egressctl/policies /etc/docker
    manual_block 'use pypi github' >/etc/egressctl/policies/agents.policy
    manual_block '"runtimes"' >/etc/docker/daemon.json
}

# image_archive: prints a root file system with busybox and the static test client.
image_archive() {
    local -r root=$ENGINE/root

    mkdir -p "$root"/{bin,tmp,www}
    cp /bin/busybox "$root/bin/"
    cp "$LAB/bin/sock_musl" "$root/bin/sock"
    echo 'hello from a container' >"$root/www/index.html"
    chroot "$root" /bin/busybox --install -s /bin
    tar -C "$root" -c .
}

# curl_archive: prints the same with curl, and with a store whose bundle is behind an absolute link.
curl_archive() {
    local -r root=$ENGINE/curl-root

    mkdir -p "$root"/etc/{ssl/certs,pki/tls/certs}
    image_archive | tar -C "$root" -x
    # shellcheck disable=SC2046  # One word a library.
    cp --parents --dereference /usr/bin/curl $(ldd /usr/bin/curl | grep -oP '/\S+') "$root"
    cp "$LAB/tls/ca.pem" "$root/etc/ssl/certs/ca-certificates.crt"
    ln -sf /etc/ssl/certs/ca-certificates.crt "$root/etc/pki/tls/certs/ca-bundle.crt"
    [[ -p $root/etc/ssl/cert.pem ]] || mkfifo "$root/etc/ssl/cert.pem"
    tar -C "$root" -c .
}

# The options of a runtime entry that inspects allowed.test, and not other.test.
# shellcheck disable=SC2034  # For the tests.
readonly INSPECTING=(--allow allowed.test --allow other.test --inspect allowed.test)

# assert_trusts COMMAND...: curl, after COMMAND, reaches both, and the first through the relay.
assert_trusts() {
    local -r mark=$((++_trusts))

    run_command "$@" curl -sS "https://allowed.test/bytes/$mark" https://other.test/
    assert_output --partial 'xhello from other.test'
    assert_event ".url == \"https://allowed.test/bytes/$mark\" and .status == 200"
}

_trusts=0

# The events and the log of the default instance, for the lab's helpers. Programs must not see it.
use_default_instance() {
    export -n EGRESSCTL_DIR
    EGRESSCTL_DIR=/var/log/egressctl
}

# start_docker: with the runtimes in /etc/docker/daemon.json, and the image `busybox`.
start_docker() {
    setsid dockerd --oom-score-adjust 0 --shutdown-timeout 1 "$@" \
        &>>"$ENGINE/dockerd.log" 3>&- &
    wait_until docker version &>/dev/null || { cat "$ENGINE/dockerd.log" && false; }
    docker image inspect busybox &>/dev/null || image_archive | docker import - busybox >/dev/null
}

stop_docker() {
    local -r pid=$(cat /run/docker.pid)

    kill "$pid"
    wait_until not is_running "$pid"
}

# add_runtime NAME OPTION...: an entry for the wrapper, which Docker reads when it starts.
add_runtime() {
    local -r file=/etc/docker/daemon.json

    printf '%s\n' oci-runtime "${@:2}" -- |
        jq -Rn --arg name "$1" --slurpfile old "$file" \
            '$old[0] | .runtimes[$name] = {path: "/usr/local/bin/egressctl", runtimeArgs: [inputs]}' \
            >"$file.new"
    mv "$file.new" "$file"
}

# manual_block TEXT: prints the block of docs/docker.md, or of the page $MANUAL, that has TEXT in it.
manual_block() {
    awk -v text="$1" '
        /^```/ { if (inside && index(block, text)) { printf "%s", block; found = 1; exit }
                 inside = !inside; block = ""; next }
        inside { block = block $0 "\n" }
        END { exit !found }' "$REPO/docs/${MANUAL:-docker.md}"
}

# run_manual TEXT: runs that block. Debian 12 has Compose as a program of its own.
run_manual() {
    local block

    block=$(manual_block "$1")
    run_command bash -ec "${block//docker compose/docker-compose}"
}

engine_setup() {
    use_default_instance
    cd "$BATS_TEST_TMPDIR" || return
    : >"$LAB/far/zone"
    dns_record example.com A "$ALLOWED4"
    far_forget
    lab_keep_events
    [[ ! -e $EGRESSCTL_DIR/events.jsonl ]] || : >"$EGRESSCTL_DIR/events.jsonl"
}

# engine_teardown docker|podman [OPTION...]: fails the test if a sandbox outlives its container.
engine_teardown() {
    local result=0

    trap - DEBUG
    _end_spawned
    "$1" ps -aq | xargs -r "$1" rm -f "${@:2}" >/dev/null 3>&-
    detach_attached_names
    wait_until nothing_is_enforced || result=1
    _show_logs || result=1
    return "$result"
}

# The name that `attach --docker` was given outlives its container.
detach_attached_names() {
    find /run/egressctl -path '*/state/*.json' -exec cat {} + 2>/dev/null |
        jq -r 'select(.config.kind == "docker").config.name' | xargs -rn 1 egressctl detach >/dev/null 3>&-
}

nothing_is_enforced() {
    [[ $(egressctl list --json 3>&-) == '[]' ]] && ! compgen -G '/run/egressctl/*/*.json' >/dev/null
}

# address_of CONTAINER
address_of() {
    docker inspect -f '{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}' "$1"
}

# await_listener CONTAINER PORT
await_listener() {
    wait_for_port tcp "$2" nsenter --net --target "$(docker inspect -f '{{.State.Pid}}' "$1")"
}

# A command whose first system calls send a datagram to a denied address.
# shellcheck disable=SC2034  # For the tests.
readonly FIRST_ACT=(sock open udp4 sendto "$DENIED4" 7 secret)

# denials_are COUNT: of that address.
denials_are() {
    (($(events ".verdict == \"deny\" and .address == \"$DENIED4\"" | jq -s 'map(.count) | add // 0') == $1))
}

# A command that ends when `exit_and_return` tells it to.
# shellcheck disable=SC2034  # For the tests.
readonly UNTIL_TOLD=(sh -c 'until rm /tmp/exit 2>/dev/null; do sleep 0.05; done')

# exit_and_return docker|podman CONTAINER: its restart policy brings it back.
exit_and_return() {
    local -r before=$(events '.type == "attach"' | wc -l)

    run_command '?' "$1" exec "$2" touch /tmp/exit
    wait_until attaches_exceed "$before"
    wait_until "$1" exec "$2" true
}

attaches_exceed() {
    (($(events '.type == "attach"' | wc -l) > $1))
}

# sends ADDRESS PORT COMMAND...: 60 bytes arrive from the container that COMMAND enters.
sends() {
    far_forget
    run_command "${@:3}" sock open udp4 pad 60 sendto "$1" "$2" x
    assert_far_received "dst=$1 dport=$2"
}

# cannot_send REASON ADDRESS PORT COMMAND...
cannot_send() {
    far_forget
    run_command 1 "${@:4}" sock open udp4 pad 60 sendto "$2" "$3" x
    refute_far_received "dst=$2"
    assert_event ".reason == \"$1\" and .address == \"$2\" and .port == $3"
}

# set_up_podman: with the image `busybox`, and the manual's script as $WRAPPER.
set_up_podman() {
    mkdir -p /etc/containers
    cat >/etc/containers/containers.conf <<END
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
runtime = "runc"
[network]
network_backend = "netavark"
[containers]
default_ulimits = []
pids_limit = 0
END
    image_archive | podman import --quiet - busybox >/dev/null
    manual_block '#!/bin/sh' >"$WRAPPER"
    chmod +x "$WRAPPER"
}

# make_bundle CGROUP: its container sends as its first act. It has no limits, since for device
# rules crun needs CAP_SYS_RESOURCE, which a test machine may lack.
make_bundle() {
    runc spec
    jq --arg root "$ENGINE/root" --arg cgroup "$1" --arg command "${FIRST_ACT[*]}" '
        .root.path = $root | .linux.cgroupsPath = $cgroup | del(.linux.resources)
        | .process |= (.terminal = false | .args = ($command | split(" ")) | del(.rlimits))
        | .linux.namespaces |= map(select(.type != "network"))' config.json >config.new
    mv config.new config.json
}
