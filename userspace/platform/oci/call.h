/* One call that an engine makes to its OCI runtime. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/json.h"

/* Any other runtime refuses this verb. */
#define OCI_REGISTER_VERB "egressctl-register"

enum oci_verb {
    OCI_HARMLESS, /* starts no container */
    OCI_EXEC,
    OCI_CREATE,
    OCI_START,
    OCI_RUN,
    OCI_REGISTER, /* from a command of egressctl's, for a container that is yet to start */
    OCI_UNKNOWN,  /* `restore` too, which has no pause before the workload runs */
};

/* Points into `argv`. */
struct oci_call {
    char **argv; /* the runtime's program, its global options, the verb and the rest */
    int verb_index;
    enum oci_verb verb;
    const char *id;
    bool is_build_step;  /* of BuildKit, or of `podman build` */
    const char *bundle;  /* of `create` and `run` */
    const char *process; /* the file of `exec`, or NULL */
    const char *root, *log, *log_format;
};

void oci_call_parse(char **argv, struct oci_call *call);

/* The first process and the bundle of a created container. The caller frees `bundle`. */
int oci_call_state(const struct oci_call *call, pid_t *pid, char **bundle, struct error *error);

/* The bundle of a container in any state, or NULL. The caller frees it. */
char *oci_call_bundle(const struct oci_call *call);

/* Puts the message where engines look for a runtime's failure, beside standard error. */
void oci_call_log_failure(const struct oci_call *call, const char *message);
