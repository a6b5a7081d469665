/* The parts of a rule. Each parser returns 0, or -EINVAL with the fault in the scanner. */
#pragma once

#include "policy/rule.h"

/* What a destination such as https://host, host:8443 or host:123/udp says about ports. */
struct attached_ports {
    const char *list; /* where in the line its ports are, or NULL */
    uint16_t implied; /* the port of a URL's scheme, or 0 */
    enum wire wire;   /* what the scheme speaks */
    uint8_t protocol; /* 0 if it names none */
    const char *path; /* where in the line a URL's path is, or NULL */
};

/* Reads a word into the rule's kind and its name or prefix. */
int syntax_destination(struct scanner *scanner, struct rule *rule, struct attached_ports *attached);

/* `text` is in lower case, and `at` is its place in the line. */
int syntax_name(struct scanner *scanner, const char *at, const char *text, struct rule *rule);
int syntax_prefix(struct scanner *scanner, const char *at, const char *text, struct rule *rule);

/* Whether `text` is meant as an address or a prefix, be it valid or not. */
bool syntax_is_numeric(const char *text);

const char *syntax_class_name(enum rule_kind kind);

/* IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMP or 0. */
uint8_t syntax_protocol(const char *text);

/* Whether a list of ports comes next. */
bool syntax_at_ports(struct scanner *scanner);

/* Reads a list such as "22, 8000-8999" or "any" into the rule's ports. */
int syntax_ports(struct scanner *scanner, uint8_t protocol, struct rule *rule);

/* Adds every port of a protocol to the rule. ICMP brings ICMPv6 with it. */
void syntax_add_protocol(struct rule *rule, uint8_t protocol);

/* " tcp 22,443 icmp", or "" for everything. The caller frees it. */
char *syntax_format_ports(const struct portmap *ports);

/* A URL's parts after its host. */
struct url {
    bool is_tls;
    uint16_t port;
    const char *path; /* in the line, with its query */
    size_t length;
};

/* Whether the word starts with https://, http://, wss:// or ws://. */
bool syntax_is_http_url(const char *word);

/* Reads such a word, of any length, into the rule's kind and its name or prefix. */
int syntax_url(struct scanner *scanner, struct rule *rule, struct url *url);

/* Whether what comes next is meant as a request rule, be it valid or not. */
bool syntax_at_request(struct scanner *scanner);

/* Reads the rest of the line into a rule that has its action. */
int syntax_request(struct scanner *scanner, struct rule *rule);
