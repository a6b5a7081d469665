/* Warnings about rules that do less, or more, than they seem to. */
#pragma once

#include "policy/policy.h"

/* Reports in the order of the files and their lines. `hosts` is the path of /etc/hosts. */
void policy_lint(const struct policy *policy, const char *hosts, struct host_test host,
                 const struct policy_reporter *reporter);
