/*
 * Sends the echo requests that come out of a tun from the host, as NAT would, and brings back what
 * answers them. Nothing else crosses, in either direction. It judges no destination: see
 * broker/ping_network.h.
 */
#pragma once

/* The tun's, so that no request comes in fragments. */
#define PING_RELAY_MTU 65535

/* Takes over `tun`, which must not block, and serves it on a thread until the process ends. */
int ping_relay_start(int tun);
