/* Where this instance keeps its files: under $EGRESSCTL_DIR, or in the system's usual places. */
#pragma once

#include <stdbool.h>

struct paths {
    bool is_private;     /* EGRESSCTL_DIR is set */
    const char *runtime; /* the directory of the socket, the pid file and the state */
    const char *socket;
    const char *old_socket; /* of the releases before the API */
    const char *pid;
    const char *state;
    const char *pins;
    const char *policies;
    const char *secrets; /* a file for each, under its name */
    const char *config;
    const char *logs; /* the directory of the next three */
    const char *events;
    const char *policy_files; /* see review/baselines.h */
    const char *daemon_log;   /* standard error of a daemon that a command started */
};

/* All absolute. Reads the environment once, and creates nothing. */
const struct paths *paths_get(void);
