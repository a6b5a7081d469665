/* One destination as a person asks about it: host:port[/protocol], or a URL. */
#pragma once

#include "base/hosts.h"
#include "policy/conditions.h"
#include "policy/policy.h"

struct policy_query {
    char name[NAME_SIZE]; /* empty when the host is an address */
    bool has_address;
    struct address address;
    uint8_t protocol;
    uint16_t port;  /* 0 for ICMP */
    enum wire wire; /* by the scheme of a URL */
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
};

struct policy_explanation policy_explain(const struct policy *policy,
                                         const struct policy_query *query, bool is_host);

/* The same on a host with these entries. `is_host` tells that host's own addresses. */
struct policy_explanation policy_explain_with_hosts(const struct policy *policy,
                                                    const struct policy_query *query,
                                                    const struct hosts *hosts,
                                                    bool (*is_host)(const struct address *));
