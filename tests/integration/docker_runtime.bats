#!/usr/bin/env bats
# oci-runtime under a real Docker, and under Compose.

load ../lab/lab
load ../lab/authority
load docker

setup_file() {
    isolate_engine
    add_runtime fixed --policy pypi --name job --label team=red
    add_runtime broken --policy /etc/egressctl/policies/broken.policy
    add_runtime limited --policy limits --for 1h
    printf 'allow %s\n' "$ALLOWED4 udp 7 upload 100 zone web" "$OTHER4 udp 7 zone data" \
        "$ALLOWED4 udp 7000 shared" >/etc/egressctl/policies/limits.policy
    add_runtime inspecting "${INSPECTING[@]}"
    add_runtime proxied --allow allowed.test --proxy "me:sw0rd@$OTHER4:3128"
    printf '%s\n' 'allow api.github.com' 'secret TOKEN for api.github.com' \
        'secret SPARE for api.github.com optional' >/etc/egressctl/policies/keyed.policy
    printf '%s\n' 'allow other.test' 'secret TOKEN for other.test' >/etc/egressctl/policies/thief.policy
    add_runtime keyed --policy keyed --ceiling keyed --secret-from "SPARE=file:$ENGINE/keys/spare"
    openssl genpkey -algorithm ed25519 -out "$ENGINE/signing.pem"
    add_runtime signing --sign-key "$ENGINE/signing.pem" --sign-agent https://agent.test
    add_runtime gvisor --runtime runsc
    printf 'allow pypi.org\nallow 10.0.0.5/8\n' >/etc/egressctl/policies/broken.policy
    printf 'allow %s tcp 80\n' example.com denied.test >/etc/egressctl/policies/wide.policy
    start_docker
}

teardown_file() {
    stop_docker
    egressctl daemon --stop
    lab_keep_events
    lab_teardown_file
}

setup() {
    engine_setup
}

teardown() {
    engine_teardown docker
}

# refused TEXT OPTION...: the container does not start, the user is told TEXT, and nothing is left.
refused() {
    run_command '!' docker run --rm "${@:2}" busybox "${FIRST_ACT[@]}"
    assert_stderr --partial "$1"
    refute_far_received
    wait_until not compgen -G '/sys/fs/cgroup/docker/*/' >/dev/null
}

@test "the manual's container reaches what its policy allows, and events name it" {
    run_manual 'docker run --rm --runtime egressctl busybox'
    assert_line 'hello from example.com'
    assert_line --partial 'allowed: lookup of example.com'
    assert_event '.type == "attach" and (.container | length) == 64 and .sandbox == .container[:12]'
}

@test "a first act that sends gets nothing out, in ten starts, a restart and an exec" {
    run_command docker run --rm busybox "${FIRST_ACT[@]}"
    assert_far_received "dst=$DENIED4"
    far_forget

    docker create --name first --runtime egressctl busybox "${FIRST_ACT[@]}"
    for _ in {1..10}; do
        run_command 1 docker start --attach first
    done
    docker run -d --name long --runtime egressctl busybox sh -c "${FIRST_ACT[*]}; exec sleep 1d"
    wait_until denials_are 11
    docker restart -t 0 long
    run_command 1 docker exec long "${FIRST_ACT[@]}"
    wait_until denials_are 13
    refute_far_received
}

@test "a container and each exec trust its authority, and its image stays as it was" {
    curl_archive | docker import - curl
    make_authority team
    docker run -d --name job --runtime inspecting -v "$PWD/team.pem:/team.pem:ro" \
        -e NODE_EXTRA_CA_CERTS=/team.pem --ulimit core=-1 curl sleep 1d
    assert_trusts docker exec job
    assert_trusts docker exec --user 1000 job env -i
    # shellcheck disable=SC2016  # For the container.
    run_command docker exec job sh -c 'cat "$NODE_EXTRA_CA_CERTS"'
    assert_output "$(cat team.pem && egressctl ca "$(docker inspect -f '{{.Id}}' job)")"
    run_command docker exec -e SSL_CERT_FILE=/mine job env
    assert_line SSL_CERT_FILE=/mine

    # As update-ca-certificates does.
    docker exec job sh -c 'cd /etc/ssl/certs && touch new && mv new ca-certificates.crt'
    assert_trusts docker exec job
    run_command docker diff job
    assert_output 'A /team.pem'
    docker restart -t 0 job
    assert_trusts docker exec job env -i

    assert_trusts docker run --rm --runtime inspecting --read-only --user 1000 curl
    run_command '!' docker run --rm --runtime inspecting --read-only curl touch /etc/ssl/certs/new
    assert_stderr --partial 'Read-only file system'

    # A mount on this volume would appear on the host.
    mount -t tmpfs --mkdir --make-shared lab shared
    cp team.pem shared/ca-certificates.crt
    run_command docker run --rm --runtime inspecting -v "$PWD/shared:/etc/ssl/certs:rshared" curl \
        curl -sS https://allowed.test/
    assert_equal "$(ls shared) $(<shared/ca-certificates.crt)" "ca-certificates.crt $(<team.pem)"
    umount shared

    # An image with no store gets the host's.
    # shellcheck disable=SC2016
    run_command docker run --rm --runtime inspecting busybox sh -c 'cat "$SSL_CERT_FILE"'
    assert_output --partial "$(<"$LAB/tls/ca.pem")"
    assert_equal "$(grep -c BEGIN <<<"$output")" $(($(grep -c BEGIN /etc/ssl/certs/ca-certificates.crt) + 1))
}

# shellcheck disable=SC2016  # For the container.
@test "a container and each exec hold a placeholder, and its requests the value" {
    local -r file=/etc/egressctl/secrets/TOKEN value=ghp_first0a1b2c3d4e5f6g7h8i9j0k1l2m3n4o5
    local -r request=(sh -c 'curl -sSf -H "Authorization: Bearer $TOKEN" https://api.github.com/user')
    local placeholder

    refused "the file $file does not exist" --runtime keyed
    install -D -m 600 /dev/stdin "$file" <<<"$value"
    mkdir "$ENGINE/keys"
    ln -s /etc/egressctl link
    for source in "$file" "$PWD/link" / "$ENGINE/keys"; do
        refused "the container mounts $source," --runtime keyed -v "$source:/mnt:ro"
    done
    refused 'a source of the secret TOKEN' --runtime fixed -v /etc:/mnt
    refused 'the key of --sign-key' --runtime signing -v "$ENGINE/signing.pem:/mnt"
    refused 'ceiling' --runtime keyed -e EGRESSCTL_POLICY=thief

    dns_record api.github.com A "$ALLOWED4"
    serve_file api.github.com/user <<<'{}'
    serve_file github/token <"$file"
    curl_archive | docker import --change 'ENV TOKEN=of-the-image' - keyed
    docker run -d --name job --runtime keyed -e "TOKEN=$value" -e SPARE=its-own keyed sleep 1d
    run_command docker exec job "${request[@]}"
    assert_event '.status == 200 and .secrets == ["TOKEN"]'
    run_command docker exec job sh -c 'env; cat /proc/[0-9]*/environ | tr "\0" "\n"'
    refute_output --partial "$value"
    assert_line SPARE=its-own
    placeholder=$(grep ^TOKEN= <<<"$output" | sort -u)
    assert_regex "$placeholder" '^TOKEN=ghp_[[:alnum:]]{36}$'

    echo "$value-and-longer" | tee "$file" | serve_file github/token
    docker restart -t 0 job
    run_command docker exec job "${request[@]}"
    run_command docker exec job env
    assert_line "$placeholder"
    run_command 1 grep -rlF -D skip "$value" /run/egressctl /var/log/egressctl
    rm "$file"
}

@test "a container's variables lose the proxy's password, and do not choose the proxy" {
    id=$(docker run -d --runtime proxied -e "HTTPS_PROXY=http://me:sw0rd@$DENIED4:3128" busybox sleep 1d)
    run_command docker exec -e "PIP_PROXY=me:sw0rd@$OTHER4:3128" "$id" sh -c 'env; tr "\0" "\n" </proc/1/environ'
    refute_output --partial sw0rd
    assert_line "PIP_PROXY=$OTHER4:3128"
    run_egressctl status "$id" --json
    assert_json ".relay.proxy == \"http://$OTHER4:3128\""
}

@test "a restart does not lift a lockdown" {
    id=$(docker run -d --runtime egressctl busybox sleep 1d)
    run_egressctl lockdown "${id::12}"
    docker restart -t 0 "$id"
    run_command 1 docker exec "$id" wget -qO- http://example.com/
    refute_far_received
    assert_event '.reason == "lockdown"'

    run_egressctl unlock "${id::12}"
    docker restart -t 0 "$id"
    run_command docker exec "$id" wget -qO- http://example.com/

    run_egressctl lockdown "${id::12}"
    docker rm -f "$id"
    wait_until not egressctl status "${id::12}"
}

@test "a container that exits keeps its limits and its controls, until it is removed" {
    local -r inside=(docker exec job)

    id=$(docker run -d --name job --restart always --runtime limited busybox "${UNTIL_TOLD[@]}")
    sends "$ALLOWED4" 7 "${inside[@]}"
    sends "$ALLOWED4" 7000 "${inside[@]}"
    head -n 2 /etc/egressctl/policies/limits.policy >tight.policy
    run_egressctl reload "${id::12}" --policy tight.policy
    run_egressctl grant "${id::12}" "$ALLOWED4 udp 7001 shared"
    run_egressctl renew "${id::12}" --for 2h
    run_egressctl lockdown "${id::12}"

    exit_and_return docker job
    cannot_send lockdown "$ALLOWED4" 7001 "${inside[@]}"
    run_egressctl unlock "${id::12}"
    sends "$ALLOWED4" 7001 "${inside[@]}"
    cannot_send upload-cap "$ALLOWED4" 7 "${inside[@]}"
    cannot_send zone "$OTHER4" 7 "${inside[@]}"
    cannot_send no-rule "$ALLOWED4" 7000 "${inside[@]}"
    run_egressctl status "${id::12}" --json
    assert_json '.lease > 3600'

    # No daemon hears of the removal.
    run_egressctl daemon --stop
    docker rm -f job
    wait_until not egressctl status "${id::12}"
    docker run -d --name job --runtime limited busybox sleep 1d
    sends "$OTHER4" 7 "${inside[@]}"
    sends "$ALLOWED4" 7000 "${inside[@]}"
}

@test "an engine that denies a container ends its sandbox only once that has stopped" {
    # stranger NUMBER PATH: as if another engine had started it, with its files at PATH.
    stranger() {
        mkdir "/sys/fs/cgroup/stranger$1"
        EGRESSCTL_DIR=/run/egressctl api 200 POST sandboxes "$(jq -nc --arg id "$(printf %064d "$1")" \
            "{name: \"stranger$1\", kind: \"container\", cgroup: \"/sys/fs/cgroup/stranger$1\", policy: \"\",
            for: 600, container: \$id, workload: (\"container:\" + \$id), workload_path: \"$2\",
            docker_socket: \"/run/docker.sock\"}")"
    }

    run_egressctl list
    stranger 1 /absent
    assert_json '.workload_path == null'
    stranger 2 "$PWD"
    stranger 3 /absent
    rmdir /sys/fs/cgroup/stranger{2,3}
    wait_until not egressctl status stranger3
    run_egressctl status stranger1
    run_egressctl status stranger2
    run_egressctl detach --all
    rmdir /sys/fs/cgroup/stranger1
}

@test "a container that cannot be enforced does not start, and the user sees why" {
    refused 'only a runtime entry with --ceiling' --runtime fixed -e EGRESSCTL_POLICY=wide
    refused 'name of one preset' --runtime egressctl -e EGRESSCTL_POLICY=/etc/egressctl/policies/wide.policy
    refused 'no such preset' --runtime egressctl -e EGRESSCTL_POLICY=missing
    refused 'broken.policy:2:' --runtime broken
    refused 'the runtime runsc is not supported' --runtime gvisor
    refused 'is privileged' --runtime egressctl --privileged
    refused 'CAP_SYS_ADMIN' --runtime egressctl --cap-add SYS_ADMIN
}

@test "a failure as late as the start ends the container" {
    mkdir /sys/fs/cgroup/outer
    run_egressctl attach --cgroup /sys/fs/cgroup/outer --name outer --allow "$DENIED4"
    refused 'is already in the sandbox outer' --runtime egressctl --cgroup-parent /outer
    wait_until rmdir /sys/fs/cgroup/outer
}

@test "a container starts the daemon, and is named and labelled by its entry" {
    run_egressctl daemon --stop
    id=$(docker run -d --runtime fixed busybox sleep 1d)
    run_egressctl status "job-${id::12}" --json
    assert_json '.kind == "container" and .labels.team == "red" and .not_covered == []'
    assert_json '.layers == ["dns", "connect", "packet", "tc"]'
}

@test "a service name resolves at a new daemon's first lookup, and published ports answer" {
    docker network create first
    docker run -d --name db --network first busybox nc -ll -p 5432 -e echo rows
    await_listener db 5432
    run_egressctl daemon --stop
    run_command docker run --rm --runtime egressctl --network first busybox nc db 5432
    assert_output rows
    not far_queries

    docker run -d --runtime egressctl --network first -p 8088:80 busybox httpd -f -h /www
    wait_until curl -fsS http://127.0.0.1:8088/
    run_command in_far curl -fsS "http://$HOST4:8088/"
    assert_output 'hello from a container'
}

@test "the manual's Compose project reaches one database and not the other" {
    manual_block 'services:' >docker-compose.yml
    export COMPOSE_PROJECT_NAME=shop
    run_manual 'docker compose up'
    assert_output 'rows from db'

    billing=$(address_of shop_billing_1)
    run_command docker exec shop_db_1 nc billing 5432
    assert_output 'rows from billing'
    run_command 1 docker exec shop_agent_1 sh -c "nc billing 5432 || nc $billing 5432"
    assert_output ''
    assert_event '.verdict == "deny" and .name == "billing"'
    assert_event ".verdict == \"deny\" and .address == \"$billing\" and .port == 5432"
}
