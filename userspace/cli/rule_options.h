/* --allow, --deny and --ask, for every command that takes a policy. */
#pragma once

#include <getopt.h>

#include "policy/policy.h"

/* What getopt_long() returns for them. */
enum rule_option {
    OPTION_ALLOW = 0x80,
    OPTION_DENY,
    OPTION_ASK,
};

/* clang-format off */
#define RULE_LONG_OPTIONS                             \
    {"allow", required_argument, NULL, OPTION_ALLOW}, \
    {"deny", required_argument, NULL, OPTION_DENY},   \
    {"ask", required_argument, NULL, OPTION_ASK}
/* clang-format on */

#define RULE_OPTIONS_HELP                                                                          \
    "  --allow RULE            the text after 'allow' in a rule; repeats\n"                        \
    "  --deny RULE             the text after 'deny' in a rule; repeats\n"                         \
    "  --ask RULE              the text after 'ask' in a rule; repeats\n"

/* The action of such an option's rule, or ACTION_NONE for any other option. */
static inline enum action rule_option_action(int option)
{
    static const enum action actions[] = {ACTION_ALLOW, ACTION_DENY, ACTION_ASK};

    return option < OPTION_ALLOW || option > OPTION_ASK ? ACTION_NONE
                                                        : actions[option - OPTION_ALLOW];
}
