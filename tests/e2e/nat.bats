#!/usr/bin/env bats
# A destination that the host's NAT rewrites is judged as the client asked for it.

load ../lab/lab
load ../lab/warm
load sockets

SERVICE4=198.51.100.80 SERVICE6=2001:db8:1::80

setup() {
    lab_setup
    nft -f - <<END
table inet services {
    chain rewrite {
        meta l4proto { tcp, udp } ip daddr $SERVICE4 th dport 8000 dnat ip to $PRIVATE4:7
        meta l4proto { tcp, udp } ip6 daddr $SERVICE6 th dport 8000 dnat ip6 to [$PRIVATE6]:7
        meta l4proto { tcp, udp } ip daddr $HOST4 th dport 8000 dnat ip to $PRIVATE4:7
        meta l4proto { tcp, udp } ip daddr $SERVICE4 th dport 8001 redirect to :9000
    }
    chain output {
        type nat hook output priority -100
        jump rewrite
    }
    chain prerouting {
        type nat hook prerouting priority -100
        jump rewrite
    }
}
END
}

# use_service 4|6 ADDRESS PORT: sets $client to TCP, connected UDP and addressed UDP exchanges.
use_service() {
    client=(sock open "tcp$1" connect "$2" "$3" "${ECHO[@]}"
        open "udp$1" connect "$2" "$3" "${ECHO[@]}" "${ECHO[@]}"
        open "udp$1" sendto "$2" "$3" hello recv sendto "$2" "$3" hello recv)
}

@test "a rule for a service's address is enough" {
    use_service 4 "$SERVICE4" 8000
    sandboxed 0 --allow "$SERVICE4 tcp 8000" --allow "$SERVICE4 udp 8000" -- "${client[@]}"
    assert_far_received "dst=$PRIVATE4 dport=7"

    use_service 6 "$SERVICE6" 8000
    sandboxed 0 --allow "$SERVICE6" -- "${client[@]}"
    refute_denials
}

@test "a rule for a service's name is enough" {
    dns_record service.test A "$SERVICE4"
    use_service 4 service.test 8000
    sandboxed 0 --allow 'service.test tcp 8000' --allow 'service.test udp 8000' -- "${client[@]}"
    refute_denials
}

@test "a rule for the backend does not open the service" {
    assert_blocked "$(about no-rule connect tcp "$SERVICE4" 8000)" --allow "$PRIVATE4" -- \
        sock open tcp4 connect "$SERVICE4" 8000
    assert_blocked "$(about no-rule packet udp "$SERVICE4" 8000)" --allow "$PRIVATE4" -- \
        sock open udp4 connect "$SERVICE4" 8000 "${ECHO[@]}"
    assert_blocked "$(about no-rule connect udp "$SERVICE4" 8000)" --allow "$PRIVATE4" -- \
        sock open udp4 sendto "$SERVICE4" 8000 hello recv
}

@test "a rule for the service does not open the backend" {
    assert_blocked "$(about private connect tcp "$PRIVATE4" 7)" --allow "$SERVICE4" -- \
        sock open tcp4 connect "$PRIVATE4" 7
}

@test "a published port needs a rule for the host, although nothing listens on it" {
    assert_blocked '.protocol == "tcp"' -- sock open tcp4 connect "$HOST4" 8000 "${ECHO[@]}"
    assert_blocked '.protocol == "udp"' -- sock open udp4 sendto "$HOST4" 8000 hello recv
    assert_blocked '.protocol == "udp"' -- sock open udp4 connect "$HOST4" 8000 "${ECHO[@]}"

    use_service 4 "$HOST4" 8000
    sandboxed 0 --allow '@host tcp 8000' --allow '@host udp 8000' -- "${client[@]}"
}

@test "an own listener on a published port does not open what is behind it" {
    assert_blocked '.protocol == "tcp"' -- \
        sock open tcp4 bind 0.0.0.0 8000 listen open tcp4 connect "$HOST4" 8000 "${ECHO[@]}"
}

@test "an allowed address that is redirected to a listener of the host works" {
    start_server tcp4 127.0.0.1 9000
    start_server udp4 127.0.0.1 9000
    use_service 4 "$SERVICE4" 8001
    sandboxed 0 --allow "$SERVICE4" -- "${client[@]}"
    refute_denials
}

@test "a box is judged by the service's address too" {
    make_box box
    assert_blocked "$(about no-rule connect tcp "$SERVICE4" 8000)" --box box \
        --allow "$PRIVATE4" -- sock open tcp4 connect "$SERVICE4" 8000

    attach_box box --allow "$SERVICE4"
    use_service 4 "$SERVICE4" 8000
    run_command in_box box "${client[@]}"
}

@test "a connection to a service survives the attach and a reload that keep its rule" {
    make_cgroup job
    start_paused in_cgroup job sock open tcp4 connect "$SERVICE4" 8000 "${ECHO[@]}" "${PAUSE[@]}" \
        send after recv
    attach_cgroup job --allow "$SERVICE4"
    run_egressctl reload job --allow "$SERVICE4" --allow "$ALLOWED4"
    resume 0
    assert_line 'got after'
}
