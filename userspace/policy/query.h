/* One destination as a person asks about it: host:port[/protocol], a URL, or a request. */
#pragma once

#include "base/hosts.h"
#include "policy/conditions.h"
#include "policy/request.h"
#include "policy/verbs.h"

#define QUERY_ITEM_SIZE 256

struct policy_query {
    char name[NAME_SIZE]; /* empty when the host is an address */
    bool has_address;
    struct address address;
    uint8_t protocol;
    uint16_t port;  /* 0 for ICMP */
    enum wire wire; /* by the scheme of a URL */

    char method[VERBS_SIZE]; /* empty if none is given */
    const char *path;        /* of a URL, with its query, in the text that was parsed */
    size_t path_length;

    enum verb_class verb; /* `fetch`, `push`, `query` or `call` in the place of a method, or 0 */
    char item[QUERY_ITEM_SIZE]; /* the name after its `branch` or `tool`, or empty */
};

/* The message of a failure is safe to show. */
int policy_parse_query(const char *text, struct policy_query *query, struct error *error);

/* What happens to a program that looks the name up, if there is one, and then connects. */
struct policy_explanation {
    struct policy_query query;
    bool is_host;
    struct policy_decision decision;
    size_t quiet_rule; /* as policy_quiet_rule() gives it */
    bool lookup_allowed;
    bool in_hosts;      /* the hosts file has a say, and no lookup is sent */
    bool needs_address; /* at some public addresses, a prefix rule may decide otherwise */
    bool is_inspected;

    /* Set by policy_explain_request(). */
    char *path; /* NULL where the verdict is about the connection alone */
    struct request_content content;
    const char *why;
    bool hides_tools;
};

void policy_explanation_clear(struct policy_explanation *result);

struct policy_explanation policy_explain(const struct policy *policy,
                                         const struct policy_query *query, bool is_host);

/* The same on a host with these entries. `is_host` tells that host's own addresses. */
struct policy_explanation policy_explain_with_hosts(const struct policy *policy,
                                                    const struct policy_query *query,
                                                    const struct hosts *hosts,
                                                    bool (*is_host)(const struct address *));

/* Goes on from the connection to its request: the one that is given, or a GET of an inspected URL.
 */
void policy_explain_request(const struct policy *policy, struct policy_explanation *result);

/* Of an explanation with a `path`, from which it borrows. */
struct policy_request policy_explained_request(const struct policy_explanation *result);
