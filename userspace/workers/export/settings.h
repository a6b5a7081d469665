/* Where events are delivered. The strings belong to whoever filled this in. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

#define OTLP_MAX_HEADERS 16

/* `size` is 0 when there is none. */
struct socket_target {
    struct sockaddr_storage address;
    socklen_t size;
    int type; /* SOCK_STREAM or SOCK_DGRAM */
};

struct sink_settings {
    bool journal;

    struct socket_target syslog;
    int syslog_facility; /* as in <syslog.h> */

    const char *otlp_endpoint;
    const char *otlp_headers[OTLP_MAX_HEADERS + 1]; /* up to a NULL */
    const char *otlp_ca_file;
    const char *otlp_certificate_file;
    const char *otlp_key_file;
    uint64_t otlp_batch;
    uint64_t otlp_timeout_ns;
};
