/* The credentials of a request: placeholders to exchange, and foreign ones to refuse. */
#pragma once

#include "policy/policy.h"
#include "workers/relay/head.h"

/* Starts zeroed. */
struct credentials {
    bool is_brokered;   /* a `secret` covers the host, so its reply must be scrubbed */
    bool can_rotate;    /* one of `names` can */
    char *names;        /* of the secrets that it uses, with spaces between; or NULL */
    enum reason reason; /* REASON_OK, REASON_FOREIGN_CREDENTIAL or REASON_NO_SECRET */
    char *why;          /* for a refusal. It quotes no credential. */
    size_t rule;        /* the statement behind that */
};

struct credentials_request {
    const char *host, *method;
    const char *path; /* with its query */
    const struct head *head;
    bool is_tls; /* else no value goes in, but someone else's key is no more welcome */
};

/*
 * Adds to `edits` what puts the values in and takes cookies out, unless that is NULL; for audit
 * mode it does so beside a foreign credential too. It is called for every inspected request, and
 * costs next to nothing where there is no secret.
 */
void credentials_examine(struct credentials *credentials, const struct policy *policy,
                         const struct credentials_request *request, struct head_edits *edits);

void credentials_clear(struct credentials *credentials);
