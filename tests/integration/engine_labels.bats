#!/usr/bin/env bats
# Containers' names and labels, under a real Docker and a real Podman on one host.

load ../lab/lab
load docker

# The entry allows $ALLOWED4, and its ceiling $OTHER4 too.
readonly ENTRY=(--policy usual --ceiling roof --for 1h --label site=lab)

policy() {
    printf 'allow %s udp 7\n' "${@:2}" >"/etc/egressctl/policies/$1.policy"
}

setup_file() {
    isolate_engine
    policy usual "$ALLOWED4"
    policy other "$OTHER4"
    policy roof "$ALLOWED4" "$OTHER4"
    policy wide "$ALLOWED4" "$OTHER4" "$DENIED4"
    printf '%s\n' 'allow api.github.com' 'secret TOKEN for api.github.com' >/etc/egressctl/policies/keyed.policy
    echo a-made-up-token-of-some-length >"$ENGINE/token"
    add_runtime fleet "${ENTRY[@]}"
    add_runtime keyed --policy keyed --secret-from "TOKEN=file:$ENGINE/token"
    start_docker
    set_up_podman
    printf '#!/bin/sh\nexec /usr/local/bin/egressctl oci-runtime %s -- "$@"\n' "${ENTRY[*]}" >"$WRAPPER-fleet"
    # fleet docker|podman VERB ARGUMENT...: under that entry.
    cat >"$LAB/bin/fleet" <<END
#!/bin/bash
[[ \$1 == podman ]] || exec docker "\$2" --runtime fleet "\${@:3}"
exec podman --runtime $WRAPPER-fleet "\${@:2}" 3>&-
END
    chmod +x "$WRAPPER-fleet" "$LAB/bin/fleet"
    for engine in docker podman; do
        tar -C "$ENGINE/root" -c . | "$engine" import -c 'LABEL egressctl.policy=wide' -c 'LABEL tenant=acme' \
            -c 'LABEL egressctl.polcy=x' -c 'ENV EGRESSCTL_POLICY=wide' - greedy &>/dev/null
    done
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
    podman rm --all --force --time 0 >/dev/null 3>&-
    engine_teardown docker
}

# refused TEXT docker|podman OPTION...
refused() {
    run_command '!' fleet "$2" run --rm "${@:3}" busybox sock open udp4 sendto "$ALLOWED4" 7 x
    assert_stderr --partial "$1"
    refute_far_received "dst=$ALLOWED4"
}

default_runtime_is() {
    [[ $(docker info -f '{{.DefaultRuntime}}') == "$1" ]]
}

# default_runtime_becomes NAME: Docker reloads its settings.
default_runtime_becomes() {
    kill -HUP "$(cat /run/docker.pid)"
    wait_until default_runtime_is "$1"
}

is_listed() {
    egressctl list 3>&- | grep -q " $1\$"
}

@test "a container answers to its name, its ids and the operator's labels, which are in every event" {
    for engine in docker podman; do
        id=$(fleet "$engine" run -d --name "web-$engine" -l "tenant=$engine" -l site=its-own busybox sleep 1d)
        for word in "web-$engine" "$id" "${id::12}"; do
            run_egressctl status "$word" --json
            assert_json ".name == \"${id::12}\" and .labels == {site: \"lab\", tenant: \"$engine\"}"
            run_egressctl pending --sandbox "$word"
            refute_stderr --partial 'no sandbox has'
        done
        sends "$ALLOWED4" 7 "$engine" exec "web-$engine"
        run_egressctl lockdown --label "tenant=$engine"
        assert_output "${id::12} (web-$engine): locked down"
        cannot_send lockdown "$ALLOWED4" 7 "$engine" exec "web-$engine"
        run_egressctl events --sandbox "web-$engine" --json
        assert_equal "$(jq -sc 'map([.container_name, .labels.tenant]) | unique' <<<"$output")" \
            "[[\"web-$engine\",\"$engine\"]]"
        not events ".container == \"$id\" and .container_name == null"
    done
    run_egressctl list
    assert_line --regexp ' web-docker$'
    run_egressctl complete status web-
    assert_output $'web-docker\nweb-podman'
    for word in web-docker "$(docker inspect -f '{{.Id}}' web-docker)"; do
        run_egressctl learn --sandbox "$word"
        assert_output --partial "allow $ALLOWED4 udp 7"
        run_egressctl report --sandbox "$word"
        assert_output --partial web-docker
        refute_output --partial web-podman
    done

    docker rename web-docker front
    wait_until is_listed front
    run_egressctl 1 status web-docker
    run_egressctl unlock front
    assert_event '.type == "unlock" and .container_name == "front" and .labels.tenant == "docker"'

    podman rename web-podman back
    run_egressctl unlock back
    assert_event '.type == "unlock" and .container_name == "back" and .labels.tenant == "podman"'

    # Podman tells of no rename, and the old name must not mean the old container.
    podman rename back aside
    id=$(fleet podman create --name back busybox true)
    run_egressctl lockdown back
    assert_output "${id::12} (back): locked down"
}

@test "a container's name captures no other sandbox's commands, and one that two have is refused" {
    first=$(fleet docker run -d --name twin busybox sleep 1d)
    fleet podman run -d --name twin busybox sleep 1d
    run_egressctl 1 lockdown twin
    assert_stderr --partial "'twin' is ambiguous"
    run_egressctl 1 events --sandbox twin

    fleet podman run -d --name "${first::12}" busybox sleep 1d
    run_egressctl status "${first::12}" --json
    assert_json ".container == \"$first\""

    mkdir /sys/fs/cgroup/twin
    run_egressctl attach --cgroup /sys/fs/cgroup/twin --name twin
    run_egressctl lockdown twin
    run_egressctl list --json
    assert_json 'map(select(.locked).kind) == ["cgroup"]'
    run_egressctl events --sandbox twin --json
    refute_output --partial container_name
    rmdir /sys/fs/cgroup/twin
}

@test "with a frozen daemon, a lockdown finds containers by name and by Compose's project" {
    printf 'services:\n  web: {image: busybox, runtime: fleet, command: sleep 1d, labels: {%s}}\n' \
        'egressctl.policy: other' >docker-compose.yml
    run_command docker-compose -p shop up -d
    docker run -d --name plain -l tier=db busybox sleep 1d
    run_egressctl attach --docker plain --name attached --policy usual
    assert_event '.type == "attach" and .container_name == "plain" and .labels == {tier: "db"}'
    sends "$OTHER4" 7 docker exec shop_web_1
    sends "$ALLOWED4" 7 docker exec plain

    daemon=$(cat /run/egressctl/daemon.pid)
    kill -STOP "$daemon"
    run_egressctl '?' lockdown --label com.docker.compose.project=shop
    run_egressctl '?' lockdown plain
    far_forget
    run_command '?' docker exec shop_web_1 sock open udp4 sendto "$OTHER4" 7 x
    run_command '?' docker exec plain sock open udp4 sendto "$ALLOWED4" 7 x
    kill -CONT "$daemon"
    refute_far_received "dport=7"
    assert_event '.reason == "lockdown" and .labels["com.docker.compose.project"] == "shop"'
    assert_event '.reason == "lockdown" and .container_name == "plain"'

    docker rm -f plain
    docker run -d --name plain -l tier=cache busybox sleep 1d
    assert_event '.type == "attach" and .container_name == "plain" and .labels == {tier: "cache"}'
}

@test "labels choose a policy, a ceiling and a lease, within the entry's" {
    for engine in docker podman; do
        fleet "$engine" run -d --name "wide-$engine" -l egressctl.policy=wide -l egressctl.for=9d busybox sleep 1d
        sends "$OTHER4" 7 "$engine" exec "wide-$engine"
        cannot_send no-rule "$DENIED4" 7 "$engine" exec "wide-$engine"
        run_egressctl status "wide-$engine" --json
        assert_json '.lease <= 3600'
        refused "there is no label 'egressctl.polcy'" "$engine" -l egressctl.polcy=other
    done
    fleet docker run -d --name low -l egressctl.policy=wide -l egressctl.ceiling=other -l egressctl.for=20m \
        busybox sleep 1d
    run_egressctl reload low --allow "$ALLOWED4" --allow "$OTHER4"
    sends "$OTHER4" 7 docker exec low
    cannot_send no-rule "$ALLOWED4" 7 docker exec low
    run_egressctl status low --json
    assert_json '.lease <= 1200 and .sources.ceilings == ["roof", "other"]'
    refused 'no such preset' docker -l egressctl.ceiling=missing
}

@test "an image gains nothing by a label or a variable, and slips no lockdown by copying a label" {
    for engine in docker podman; do
        fleet "$engine" run -d --name "job-$engine" greedy sleep 1d
        sends "$ALLOWED4" 7 "$engine" exec "job-$engine"
        cannot_send no-rule "$OTHER4" 7 "$engine" exec "job-$engine"
    done
    assert_event '.type == "attach" and .container_name == "job-docker" and (.why | test("the image has"))'
    run_egressctl list --json
    assert_json 'map(.labels) == [{site: "lab"}, {site: "lab"}]'
    run_egressctl lockdown --label tenant=acme
    assert_output --regexp '^[0-9a-f]+ \(job-docker\): locked down$'
    assert_stderr --partial 'its image may have set the label'
    run_egressctl 1 reload --label tenant=acme --policy other
    assert_stderr --partial 'not reloaded: its image may have set the label'
    run_egressctl 1 unlock --label tenant=acme
    cannot_send lockdown "$ALLOWED4" 7 docker exec job-docker

    # Podman keeps the command line, which tells who set a value that the image has too.
    sends "$OTHER4" 7 fleet podman run --rm -l egressctl.policy=wide greedy
}

@test "a committed image that has the operator's choice does not get the entry's policy for it" {
    sends "$OTHER4" 7 fleet docker run --name first -l egressctl.policy=other busybox
    docker commit first committed
    cannot_send no-rule "$ALLOWED4" 7 fleet docker run --rm -l egressctl.policy=other committed
    cannot_send no-rule "$OTHER4" 7 fleet docker run --rm committed
    sends "$OTHER4" 7 fleet docker run --rm -e EGRESSCTL_POLICY=other committed
    sends "$ALLOWED4" 7 fleet docker run --rm -l egressctl.policy= committed
}

@test "a container whose image was removed starts, unless it chooses something" {
    docker import -c 'LABEL a=b' - doomed < <(tar -C "$ENGINE/root" -c .)
    fleet docker create --name job -l tenant=late doomed sleep 1d
    fleet docker create --name picky -l egressctl.ceiling=other doomed sleep 1d
    docker rmi --force doomed
    run_command docker start job
    sends "$ALLOWED4" 7 docker exec job
    run_egressctl lockdown --label tenant=late
    cannot_send lockdown "$ALLOWED4" 7 docker exec job
    run_command '!' docker start picky
    assert_stderr --partial 'it is not known who set egressctl.ceiling'
}

@test "Podman's database is found where its settings put it" {
    mkdir -p /etc/containers/containers.conf.d
    printf '[engine]\nstatic_dir = "%s"\n' "$PWD/static" >/etc/containers/containers.conf.d/moved.conf
    # Podman's own clean-up does not find that database, so `run --rm` would wait for it.
    run_command '?' fleet podman run -d --name moved --network none busybox sleep 1d
    podman rm --force --time 0 --ignore moved 3>&-
    rm /etc/containers/containers.conf.d/moved.conf
    assert_success
    assert [ -e static/bolt_state.db ]
    assert_event '.type == "attach" and .container_name == "moved"'
}

@test "a Dockerfile's ARG gains a step of the legacy builder nothing" {
    local -r config=/etc/docker/daemon.json
    local -r before=$(<"$config")

    printf '%s\n' 'FROM busybox' 'ARG EGRESSCTL_POLICY=wide' "RUN sock open udp4 sendto $OTHER4 7 x" >Dockerfile
    sends "$OTHER4" 7 fleet docker run --rm -e EGRESSCTL_POLICY=wide busybox
    jq '.["default-runtime"] = "fleet"' <<<"$before" >"$config"
    default_runtime_becomes fleet
    far_forget
    DOCKER_BUILDKIT=0 run_command '?' docker build --force-rm .
    echo "$before" | jq '.["default-runtime"] = "runc"' >"$config"
    default_runtime_becomes runc
    refute_far_received "dst=$OTHER4"
    assert_event ".reason == \"no-rule\" and .address == \"$OTHER4\""
}

@test "a record is read from SQLite, where Podman 5 keeps it, and a damaged database is named" {
    python3 - <<'END'
import sqlite3
with sqlite3.connect("db.sql") as database:
    database.execute("CREATE TABLE ContainerConfig(ID TEXT PRIMARY KEY, Name TEXT, PodID TEXT, JSON TEXT)")
    database.execute("INSERT INTO ContainerConfig VALUES('1', 'web', NULL, ?)", [b'{"name":"web"}'])
END
    run_command "$BUILD/egressctl-podman" 1 /absent .
    assert_output '{"name":"web"}'
    run_command 1 "$BUILD/egressctl-podman" 2 .
    assert_output --partial 'no database'
    echo 'no database at all' >db.sql
    run_command 1 "$BUILD/egressctl-podman" 1 .
    assert_output --partial 'cannot read ./db.sql'
}

@test "hundreds of labels leave a container enforced, and displace none of the operator's" {
    { printf 'k%d=v\n' {1..300} && printf 'tenant=a-long-name\nessay=%02000d\n' 0; } >labels
    fleet docker run -d --name job --label-file labels busybox sleep 1d
    assert_event '.type == "attach" and .labels.site == "lab" and .labels["egressctl.omitted-labels"] == "238"'
    run_egressctl lockdown --label tenant=a-long-name
    cannot_send lockdown "$ALLOWED4" 7 docker exec job
}

@test "a harness creates, configures and then starts a container" {
    local -r first_act=(sock open udp4 sendto "$OTHER4" 7 x)

    for engine in docker podman; do
        fleet "$engine" create --name job busybox "${first_act[@]}"
        run_egressctl grant job "$OTHER4 udp 7"
        run_egressctl renew job --for 5h
        run_egressctl lockdown job
        run_egressctl daemon --stop
        far_forget
        run_command 1 "$engine" start --attach job
        refute_far_received "dst=$OTHER4"
        assert_event ".reason == \"lockdown\" and .container == \"$("$engine" inspect -f '{{.Id}}' job)\""
        run_egressctl unlock job
        run_command "$engine" start --attach job
        assert_far_received "dst=$OTHER4"
        run_egressctl status job --json
        assert_json '.lease > 3600'

        # The name's next bearer starts afresh, and gets what is meant for it.
        "$engine" rm job
        fleet "$engine" create --name job -l "tenant=$engine" busybox "${first_act[@]}"
        run_egressctl lockdown --label "tenant=$engine"
        run_egressctl status job --json
        assert_json '.locked and .unstarted and .grants == []'
        run_egressctl unlock job
        run_egressctl reload job --policy other
        far_forget
        run_command "$engine" start --attach job
        assert_far_received "dst=$OTHER4"
        "$engine" rm job
    done
    docker create --name unenforced busybox true
    run_egressctl 1 lockdown unenforced
    assert_stderr --partial "no sandbox is named 'unenforced'"
}

@test "a container with a secret can be reloaded before its first start" {
    docker create --name job --runtime keyed busybox env
    run_egressctl reload job --policy keyed --allow example.com
    run_egressctl status job --json
    placeholder=$(jq -r '.secrets[0].placeholder' <<<"$output")
    run_command docker start --attach job
    assert_line "TOKEN=$placeholder"
}

@test "the manual's labels and its harness work" {
    run_manual 'egressctl.for=10m'
    assert_output --partial 203.0.113.20
    run_manual 'docker create'
    assert_line 'hello from example.com'
}
