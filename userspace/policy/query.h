/* One destination as a person asks about it: host:port[/protocol], or a URL. */
#pragma once

#include "policy/policy.h"

struct policy_query {
    char name[NAME_SIZE]; /* empty when the host is an address */
    bool has_address;
    struct address address;
    uint8_t protocol;
    uint16_t port; /* 0 for ICMP */
};

/* The message of a failure is safe to show. */
int policy_parse_query(const char *text, struct policy_query *query, struct error *error);
