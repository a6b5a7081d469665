/* Requests that wait for a person. */
#pragma once

#include <stdint.h>

#include "base/message.h"
#include "workers/relay/head.h"

struct request_content;
struct site;

/* What would be sent, with placeholders in place of values. It lasts until the ask is gone. */
struct ask_subject {
    const struct site *site;
    const char *method, *path;
    const struct head *head;
    const char *body; /* all of it, as sent */
    size_t size;
    const char *decoded; /* its start with the content coding undone, or NULL if it has none */
    size_t decoded_size;
    bool is_decoded_whole;                 /* that start is all of it */
    const struct request_content *content; /* or NULL */
    const char *secrets;     /* the names of those that it uses, with spaces between; or NULL */
    const char *rule_origin; /* of the ask rule */
    const char *grant;       /* the rule, without "allow", that grants its verb and path; or NULL */
};

enum ask_outcome {
    ASK_APPROVED, /* this request, once. The gate judges it again. */
    ASK_REFUSED,
};

struct ask;

/* From the loop, once, and the ask is then gone. `why` is for a refusal, and for the workload. */
typedef void ask_done(void *context, enum ask_outcome outcome, const char *why);

/* NULL, with a static `why`, if no more may wait. */
struct ask *ask_start(const struct ask_subject *subject, ask_done *done, void *context,
                      const char **why);

/* What `approve` takes. */
const char *ask_id(const struct ask *ask);

/* Each ends it with no call of `done`, and takes NULL. */
void ask_cancel(struct ask *ask);                  /* its client has left */
void ask_settle(struct ask *ask, bool is_allowed); /* a change of the rules, or a halt, decided */

/* The sandbox is ending: refuses all that wait, from the loop. */
void asks_refuse_all(void);

/* Takes a RELAY_MESSAGE_ANSWER or a RELAY_MESSAGE_READ_BODY. Returns 0 or -EBADMSG. */
int asks_receive(const struct message *message);
