/* The kinds of value in daemon.conf. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct config_value {
    const char *text; /* not empty; outlives the field */
    void *field;      /* left alone on failure */
    uint64_t least, most;
};

/* A failure's message never quotes a URL or a header, which may hold a secret. */
typedef int config_reader(const struct config_value *value, struct error *error);

config_reader config_read_count;    /* uint64_t, from `least` to `most` */
config_reader config_read_size;     /* uint64_t, in bytes, likewise */
config_reader config_read_duration; /* uint64_t, in nanoseconds */
config_reader config_read_switch;   /* bool */
config_reader config_read_path;     /* const char * */
config_reader config_read_url;      /* const char * */
config_reader config_read_proxy;    /* const char *, which "none" leaves NULL */
config_reader config_read_text;     /* const char * */
config_reader config_read_header;   /* const char *[most + 1], to which it appends */
config_reader config_read_facility; /* int */
config_reader config_read_syslog;   /* struct socket_target */
config_reader config_read_listener; /* struct socket_target */
