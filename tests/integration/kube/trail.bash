# shellcheck shell=bash
# What a log shipper on the node "lab" would read from the agents.

# kubelet deletes a pod's log with the pod.
keep_agent_logs() {
    local log

    mkdir -p /var/log/shipped
    for log in /var/log/pods/egressctl_*/egressctl/*.log; do
        ln -f "$log" "/var/log/shipped/$(stat -c %i "$log")"
    done
}

# Their standard output is the trail, with each line once and nothing else.
trail_is_shipped() {
    keep_agent_logs
    sort -s -k1,1 /var/log/shipped/* | sed -n 's/^[^ ]* stdout //p' |
        awk '{printf "%s%s", substr($0, 3), ($1 == "F" ? "\n" : "")}' |
        sed 's/^{"node":"lab",/{/;t;s/^/unnamed /' | sort | cmp - <(sort "$EGRESSCTL_DIR/events.jsonl")
}
