#!/usr/bin/env bats
# The syslog and journal sinks, against rsyslog and systemd-journald.

load ../lab/lab
load ../lab/warm
load sinks

# It has only the parser for RFC 5424, and writes each message's parts as JSON to `messages`.
start_rsyslog() {
    cat >rsyslog.conf <<END
global(maxMessageSize="64k")
module(load="imtcp")
module(load="imudp")
module(load="imuxsock" SysSock.Use="off")
template(name="parts" type="list" option.jsonf="on") {
$(for part in hostname app-name msgid syslogfacility-text syslogseverity-text protocol-version msg; do
        echo "property(outname=\"$part\" name=\"$part\" format=\"jsonf\")"
    done)
property(outname="time" name="timereported" dateFormat="rfc3339" format="jsonf")
}
ruleset(name="strict" parser="rsyslog.rfc5424") {
action(type="omfile" file="$WORK/messages" template="parts")
}
input(type="imtcp" address="127.0.0.1" port="514" ruleset="strict")
input(type="imudp" address="::1" port="514" ruleset="strict")
input(type="imuxsock" socket="$WORK/log" useSpecialParser="off" parseHostname="on"
    ignoreTimestamp="off" ruleset="strict")
action(type="omfile" file="$WORK/rsyslog.log")
END
    spawn rsyslogd -n -f "$WORK/rsyslog.conf" -i NONE
    wait_for_port tcp 514
    wait_for_port udp 514
    wait_until test -S log
}

in_syslog() {
    jq '.msg | fromjson.seq' messages
}

# check_syslog TARGET: the receiver is down at first, and again later.
check_syslog() {
    settings "syslog = $1" 'syslog-facility = local3' "metrics = $METRICS"
    attach_agent
    deny 20
    wait_until metric_is 'sink_up{sink="syslog"}' 0
    start_rsyslog
    deny_hostile
    wait_until has_all in_syslog
    end "$SPAWNED"
    deny 20
    wait_until metric_is 'sink_up{sink="syslog"}' 0
    start_rsyslog
    wait_until has_all in_syslog

    assert_equal "$(jq -r .msg messages | awk '!seen[$0]++')" "$(<"$EGRESSCTL_DIR/events.jsonl")"
    run_command jq -s 'map(.event = (.msg | fromjson))' messages
    assert_json 'all(."protocol-version" == "1" and ."app-name" == "egressctl" and
        ."syslogfacility-text" == "local3" and .hostname == .event.host and .msgid == .event.type and
        .time == .event.time and
        ."syslogseverity-text" == if .msgid == "decision" then "warning" else "notice" end)'
}

@test "rsyslog gets every event over TCP, across outages" {
    check_syslog tcp://127.0.0.1
}

@test "rsyslog gets every event over UDP, across outages" {
    check_syslog 'udp://[::1]:514'

    # A long URL is cut, to fit a receiver with the default limit.
    run_egressctl grant agent http://allowed.test
    request_long_url
    wait_until has_all in_syslog
    run_command jq 'select(.msg | fromjson.url) | .msg' messages
    assert_json 'length < 7680 and (fromjson | .truncated and .method == "GET" and .status > 0)'
}

@test "rsyslog gets every event on a local socket, across outages" {
    check_syslog "$WORK/log"
}

# In the lab's own /run and /etc, and kept from the kernel's log and audit settings.
start_journald() {
    mkdir -p /run/systemd/journal /etc/systemd
    [[ -s /etc/machine-id ]] || systemd-id128 new >/etc/machine-id
    printf '%s\n' '[Journal]' Storage=volatile ReadKMsg=no Audit= ForwardToSyslog=no \
        ForwardToWall=no >/etc/systemd/journald.conf
    spawn /lib/systemd/systemd-journald
}

journal() {
    journalctl --quiet --all --identifier egressctl "$@"
}

in_journal() {
    journal --output cat --output-fields EGRESSCTL_SEQ
}

@test "the journal gets every event with its fields, and a workload can forge none" {
    settings 'journal = yes' "metrics = $METRICS"
    attach_agent --label team=red --label tier=2 --allow http://allowed.test
    wait_until daemon_said 'journal sink: cannot connect'
    start_journald
    deny_hostile
    request_long_url
    wait_until has_each_once in_journal

    # More than its socket holds, while it reads nothing.
    kill -STOP "$SPAWNED"
    deny 700
    assert [ "$(metric 'sink_lag_events{sink="journal"}')" -gt 0 ]
    kill -CONT "$SPAWNED"
    wait_until has_each_once in_journal

    output=$(journal --output json EGRESSCTL_PORT=999 EGRESSCTL_LABEL=team=red)
    assert_json '.PRIORITY == "4" and .EGRESSCTL_VERDICT == "deny" and
        .EGRESSCTL_ADDRESS == "'"$DENIED4"'" and .EGRESSCTL_LABEL == ["team=red", "tier=2"] and
        (.EGRESSCTL_COMM | startswith("\\x0aPRIORITY=0\\x1b")) and
        (.MESSAGE | test("^agent: denied [ -~]+$"))'
    assert_equal "$(jq -r .EGRESSCTL_JSON <<<"$output")" \
        "$(grep -F '"port":999,' "$EGRESSCTL_DIR/events.jsonl")"
    output=$(journal --output json EGRESSCTL_LAYER=http)
    assert_json '.EGRESSCTL_METHOD == "GET" and .EGRESSCTL_TRUNCATED == "true" and
        (.EGRESSCTL_URL | test("^http://allowed.test/[?]long[ -~]+[.]{3}$")) and (.MESSAGE | length < 2000)'
    output=$(journal --output json EGRESSCTL_TYPE=attach)
    assert_json '.PRIORITY == "5" and .EGRESSCTL_BY_UID == "0"'
}
