/* Makes a workload trust its sandbox's authority, and changes no file of the host or an image. */
#pragma once

#include "base/error.h"
#include "platform/trust/covers.h"

/* The system's hashed directory, which every main distribution has or links to. */
#define TRUST_SYSTEM_DIRECTORY "/etc/ssl/certs"

/* trust_export()'s copy of that. */
#define TRUST_SYSTEM_COPY "certs"

struct trust {
    const char *authority;             /* PEM */
    const char *upstream;              /* PEM, or NULL. Names that are not inspected may show it. */
    const char *directory;             /* for the files that the variables name */
    const struct strings *environment; /* as it was before trust_variables_set() */
    const char *spare_bundle;          /* for a system that has none; or NULL */
    struct cover_options options;
};

/*
 * For root, in the workload's mount namespace and root, before it starts. It fails only if the
 * variables' files cannot be made: a store that cannot be covered stays as it is.
 */
int trust_install(const struct trust *trust, struct error *error);

/*
 * With no privilege, for a workload that has yet to get its mounts. It fills `directory` with a
 * TRUST_OWN_FILE for every variable, and with TRUST_SYSTEM_COPY.
 */
int trust_export(const struct trust *trust, struct error *error);

/* The certificates in the system's bundle, perhaps none. The caller frees them. */
char *trust_read_bundle(const struct cover_options *options);
