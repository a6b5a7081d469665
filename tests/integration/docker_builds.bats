#!/usr/bin/env bats
# A Docker whose default runtime is ours: its builders, dev containers, and mounts of its socket.
# shellcheck disable=SC2016  # The containers' shells expand.

load ../lab/lab
load docker

# One command here builds an image and starts a container, or starts Docker.
TIMEOUT=$((3 * TIMEOUT))

readonly SCRIPTS=/usr/local/lib/egressctl-builds VALUE=ghp_build0a1b2c3d4e5f6g7h8i9j0k1l2m3n4o5

setup_file() {
    isolate_engine
    mount -n -t tmpfs -o mode=755 lab /usr/local/lib
    MANUAL=builds.md manual_block '#!/bin/sh' | install -D /dev/stdin "$SCRIPTS/runc"
    MANUAL=builds.md manual_block '"runArgs"' >/etc/egressctl/devcontainer.json
    jq '."default-runtime" = "egressctl"' /etc/docker/daemon.json >"$ENGINE/daemon.json"
    cp "$ENGINE/daemon.json" /etc/docker/
    printf '%s\n' root:x:0:0::/tmp:/bin/sh user:x:1000:1000::/tmp:/bin/sh |
        install -D -m 644 /dev/stdin "$ENGINE/root/etc/passwd"
    echo root:x:0: >"$ENGINE/root/etc/group"
    start_engine
    curl_archive | docker import - curl
}

start_engine() {
    mkdir -p "$ENGINE/second"
    PATH=$SCRIPTS:$PATH start_docker --host unix:///run/docker.sock --host "unix://$ENGINE/second/api"
}

teardown_file() {
    stop_docker
    egressctl daemon --stop
    lab_keep_events
    lab_teardown_file
}

setup() {
    engine_setup
    MANUAL=builds.md manual_block 'use pypi' >/etc/egressctl/policies/builds.policy
    export DOCKER_BUILDKIT=1
}

teardown() {
    engine_teardown docker
}

# build STATUS IMAGE LINE...: makes the image `built`. $stderr has what BuildKit's steps print.
build() {
    printf '%s\n' "FROM $2" "${@:3}" >Dockerfile
    run_command "$1" docker build --no-cache --progress plain --tag built .
}

# The same command gets out of a container that is exempt.
first_act_gets_out() {
    run_command docker run --rm --runtime runc busybox "${FIRST_ACT[@]}"
    assert_far_received "dst=$DENIED4"
    far_forget
}

@test "a plain container, a service and a legacy builder's step are enforced, unless exempt" {
    local -r compose=$("$BATS_TEST_DIRNAME/compose/programs" | head -n 1)

    first_act_gets_out
    run_command 1 docker run --rm busybox "${FIRST_ACT[@]}"
    echo 'services: {job: {image: busybox}}' >compose.yaml
    DOCKER_API_VERSION=1.41 run_command 1 "$compose" run --rm -T job "${FIRST_ACT[@]}"
    DOCKER_BUILDKIT=0 build 1 busybox 'RUN wget -qO- http://example.com/' "RUN ${FIRST_ACT[*]}"
    assert_line 'hello from example.com'
    wait_until denials_are 3
    refute_far_received "dst=$DENIED4"

    run_command '!' docker run --rm --privileged busybox true
    assert_stderr --partial 'is privileged'
}

@test "a container that starts with Docker, while no daemon runs, is enforced" {
    first_act_gets_out
    docker run -d --init --restart always busybox sh -c "${FIRST_ACT[*]}; exec sleep 1d"
    wait_until denials_are 1
    stop_docker
    run_egressctl daemon --stop
    start_engine
    wait_until denials_are 2
    refute_far_received "dst=$DENIED4"
}

@test "a BuildKit step sends nothing as its first act, and its Dockerfile picks no policy" {
    local -r act=$(jq -nc '$ARGS.positional' --args "${FIRST_ACT[@]}")

    echo "allow $DENIED4 udp 7" >/etc/egressctl/policies/builds.policy
    build 0 busybox "RUN $act"
    assert_far_received "dst=$DENIED4"
    far_forget

    mv /etc/egressctl/policies/{builds,wide}.policy
    build 1 busybox "RUN $act"
    assert_stderr --partial 'egressctl: the policy builds: there is no such preset'

    : >/etc/egressctl/policies/builds.policy
    build 1 busybox 'ENV EGRESSCTL_POLICY=wide' 'LABEL egressctl.policy=wide' "RUN $act"
    assert_event ".reason == \"no-rule\" and .address == \"$DENIED4\" and (.sandbox | startswith(\"build-\"))"
    refute_far_received "dst=$DENIED4"
}

@test "a BuildKit step has request rules and a placeholder, and its layer has only its own files" {
    local layer

    printf '%s\n' 'allow api.github.com' 'secret TOKEN for api.github.com' >>/etc/egressctl/policies/builds.policy
    install -D -m 600 /dev/stdin /etc/egressctl/secrets/TOKEN <<<"$VALUE"
    dns_record api.github.com A "$ALLOWED4"
    serve_file api.github.com/user <<<'the user'
    serve_file github/token <<<"$VALUE"
    run_command docker run --rm --runtime runc curl curl -sSfd x https://example.com/
    far_forget

    cat >step <<'END'
curl -sSf https://example.com/
curl -sSfd x https://example.com/ && exit 1
env
curl -sSf -H "Authorization: Bearer $TOKEN" https://api.github.com/user
echo mine >>/etc/ssl/certs/ca-certificates.crt
END
    build 0 curl 'COPY step /' 'RUN sh -e /step'
    rm /etc/egressctl/secrets/TOKEN
    assert_stderr --partial 'hello from example.com'
    assert_stderr --partial 'the user'
    assert_stderr --partial 'TOKEN=ghp_'
    refute_stderr --partial "$VALUE"
    assert_event '.verdict == "deny" and .method == "POST"'
    assert not far_requests POST

    docker save built | tar -x
    layer=$(jq -r '.[0].Layers[-1]' manifest.json)
    run_command tar -tf "$layer"
    assert_equal "$(grep -v '^\(dev\|proc\|sys\|etc\|etc/ssl\|etc/ssl/certs\)/$' <<<"$output")" etc/ssl/certs/ca-certificates.crt
    assert_equal "$(tar -xOf "$layer")" "$(cat "$LAB/tls/ca.pem" && echo mine)"
    run_command 1 grep -E 'ghp_|egressctl' "$(jq -r '.[0].Config' manifest.json)"
}

@test "a BuildKit step keeps its exit status, and one that is cancelled leaves nothing" {
    build 1 busybox 'USER 1000' 'RUN echo printed >/dev/stderr; exit 42'
    assert_stderr --regexp '[0-9] printed'
    assert_stderr --partial 'exit code: 42'

    printf '%s\n' 'FROM busybox' "RUN ${FIRST_ACT[*]}; sleep 1d" >Dockerfile
    spawn docker build .
    wait_until denials_are 1
    kill "$SPAWNED"
    wait_until nothing_is_enforced
    wait_until not compgen -G '/run/runc/*'
}

@test "a step whose id a frontend chose is enforced alone, and takes no container's name" {
    local -r id=io.containerd.runtime.step

    mkdir "$id"
    cd "$id"
    make_bundle "/$id/buildkit/$id"
    runc run "$id" 3>&-
    assert_far_received "dst=$DENIED4"
    far_forget
    run_command 1 "$SCRIPTS/runc" --log "$PWD/log" --log-format json run --bundle "$PWD" --keep "$id"
    refute_far_received "dst=$DENIED4"
    assert_event ".type == \"attach\" and .target == \"/sys/fs/cgroup/$id/buildkit/$id\""
    run_egressctl 1 status "$id"
    runc delete "$id"
    rm -r "$PWD"
}

@test "a dev container is enforced from its build on, and the operator's file overrides a way out" {
    local -r node=$("$BATS_TEST_DIRNAME/bodies/programs" | head -n 1)
    local -r program=$("$BATS_TEST_DIRNAME/compose/programs" | tail -n 1)
    local -r both="wget -qO- http://example.com/ && ! ${FIRST_ACT[*]}"

    printf '#!/bin/sh\nexec %s %s "$@"\n' "$node" "$program" | install /dev/stdin /usr/local/bin/devcontainer
    PATH+=:/usr/local/bin
    # The command asks that host for a list of withdrawn features, and does without an answer.
    dns_record containers.dev A "$OTHER4"
    mkdir -p {plain,exempt}/.devcontainer

    cd exempt
    jq -n --arg act "${FIRST_ACT[*]}" '{image: "busybox", runArgs: ["--runtime", "runc"], postCreateCommand: $act}' \
        >.devcontainer/devcontainer.json
    run_command devcontainer up --workspace-folder .
    assert_far_received "dst=$DENIED4"
    docker rm -f "$(jq -r .containerId <<<"$output")"
    far_forget
    echo "$both" >setup.sh
    MANUAL=builds.md run_manual 'devcontainer up'
    assert_line 'hello from example.com'
    wait_until denials_are 1

    cd ../plain
    printf '%s\n' 'FROM busybox' "RUN ! ${FIRST_ACT[*]}" >.devcontainer/Dockerfile
    jq -n --arg both "$both" '{build: {dockerfile: "Dockerfile"}, postCreateCommand: $both}' \
        >.devcontainer/devcontainer.json
    run_command devcontainer up --workspace-folder .
    assert_stderr --partial 'hello from example.com'
    run_command devcontainer exec --workspace-folder . sh -c "$both"
    wait_until denials_are 4
    refute_far_received "dst=$DENIED4"
}

# sockets_are TEXT OPTION...: what status says of a container with these mounts.
sockets_are() {
    local -r id=$(docker run -d "${@:2}" busybox sleep 1d)

    run_egressctl status "$id" --json
    assert_equal "$(jq -r '[.not_covered[].what] | join("; ")' <<<"$output")" "$1"
}

@test "status and attach report an engine's socket, by what the file is" {
    local path

    mkdir -p decoy /run/{podman,crio,buildkit}
    for path in decoy/docker.sock /run/{podman/podman,crio/crio,buildkit/buildkitd}.sock; do
        spawn socat "UNIX-LISTEN:$path" CREATE:connected
        wait_until test -S "$path"
    done
    sockets_are '' -v "$PWD/decoy/docker.sock:/run/docker.sock" -v "$PWD:/work"
    sockets_are "Docker's socket, mounted at /a b" -v '/var/run/docker.sock:/a b:ro'
    sockets_are "Docker's socket, mounted at /mnt/api" -v "$ENGINE/second:/mnt"
    sockets_are "$(printf "%s's socket, mounted at /host/run/%s.sock; " Docker docker \
        containerd docker/containerd/containerd Podman podman/podman CRI-O crio/crio \
        BuildKit buildkit/buildkitd | head -c -2)" -v /:/host:ro
    assert [ ! -e connected ]

    docker run -d --name agent --runtime runc -v /run:/mnt busybox sleep 1d
    run_egressctl attach --docker agent --policy agents
    assert_stderr --partial "not covered: Docker's socket, mounted at /mnt/docker.sock: whoever can open it"
    run_egressctl status agent
    assert_output --partial "Docker's socket, mounted at /mnt/docker.sock"
}
