/* What a policy makes of the entries of a hosts file. */
#pragma once

#include "base/hosts.h"
#include "policy/policy.h"

/* How many entries a sandbox keeps beside those of the names that its rules spell out. */
#define POLICY_MAX_HOSTS 4096
#define POLICY_MAX_LOOPBACK_HOSTS 256 /* a blocklist may send any number of names there */

/* Whether a rule has this very name, and not only a wildcard that matches it. */
bool policy_spells_name(const struct policy *policy, const char *name);

/* Applies those limits. Returns how many entries it dropped, apart from those of loopback. */
size_t policy_trim_hosts(const struct policy *policy, struct hosts *hosts);

/*
 * Adds `localhost`, and the names below it that rules spell out. Programs such as curl and
 * browsers take those for loopback whatever a file says.
 */
void policy_add_localhost(const struct policy *policy, struct hosts *hosts);

/*
 * As policy_answer_ports(), for an entry. At an address that `is_local` to the sandbox, a name
 * only adds ports: denying one of its many names must not close loopback. The exceptions are
 * `localhost`, and a name of another address than loopback, where a denial spells them out.
 */
struct portmap policy_hosts_ports(const struct policy *policy, const struct policy_target *target,
                                  bool is_local);
