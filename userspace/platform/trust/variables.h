/* The variables that tell programs which authorities to trust. */
#pragma once

#include "base/strings.h"

/* The files that serve a variable which the workload did not have. */
#define TRUST_BUNDLE "bundle.pem" /* the system's authorities and the sandbox's */
#define TRUST_EXTRA "extra.pem"   /* the sandbox's alone */

/* The file of one variable, as a format for its name. */
#define TRUST_OWN_FILE "%s.pem"

/* What one variable is to name: a file with the sandbox's authorities, and what these add. */
struct trust_variable {
    const char *name;
    char file[64];    /* empty if the variable stays unset */
    const char *kept; /* the file or directory that its programs read so far, or NULL */
    bool replaces;    /* the system's store, which it must therefore hold if nothing is kept */
    bool is_new;      /* its programs may have read the system's store, beside `kept` */
};

/* For a workload that has `environment`. `index` starts at 0. Returns false at the end. */
bool trust_variable_next(const struct strings *environment, size_t *index,
                         struct trust_variable *variable);

/* Gives each of them the value that it has in `from`, or removes it. */
void trust_variables_copy(struct strings *environment, const struct strings *from);

/* Points the variables at the files that trust_install() puts in `directory`. */
void trust_variables_set(struct strings *environment, const char *directory);
