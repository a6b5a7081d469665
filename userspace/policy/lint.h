/* Warnings about rules that do less, or more, than they seem to. */
#pragma once

#include "policy/policy.h"

#define POLICY_HOSTS_FILE "/etc/hosts"

/* Reports in the order of the files and their lines. `hosts` is the path of /etc/hosts. */
void policy_lint(const struct policy *policy, const char *hosts,
                 const struct policy_reporter *reporter);
