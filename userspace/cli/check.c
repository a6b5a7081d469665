#include <getopt.h>

#include "base/alloc.h"
#include "cli/command.h"
#include "cli/policy_report.h"
#include "cli/rule_options.h"

struct check_options {
    bool as_json;
    bool strict;
};

struct warning_counter {
    struct policy_reporter next;
    size_t count;
};

static void count_warning(const struct policy_diagnostic *diagnostic, void *context)
{
    struct warning_counter *counter = context;

    counter->count++;
    counter->next.report(diagnostic, counter->next.context);
}

static void print_json(const struct policy *policy, json_t *warnings)
{
    json_t *rules = json_array();

    for (size_t i = 0; i < policy_rule_count(policy); i++)
        json_array_append_new(rules, policy_report_rule(policy, i));

    AUTO_JSON json_t *report =
        json_pack("{sb ss so s[] sO}", "valid", true, "digest", policy_digest(policy), "rules",
                  rules, "errors", "warnings", warnings);

    policy_report_print(report);
}

static void print_text(const struct policy *policy)
{
    AUTO_FREE char *form = policy_normal_form(policy);

    if (!*form)
        log_message("the policy has no rules, so it denies everything, lookups too");
    fputs(form, stdout);
}

static int check(const struct policy_sources *sources, struct check_options options)
{
    CLEANUP(policy_freep) struct policy *policy = NULL;

    if (policy_report_load(sources, options.as_json, &policy) < 0 ||
        policy_report_size(policy, options.as_json) < 0)
        return EXIT_USAGE;

    AUTO_JSON json_t *warnings = options.as_json ? json_array() : NULL;
    struct warning_counter counter = {.next = policy_report_to(warnings)};

    policy_report_warnings(policy, &(struct policy_reporter){count_warning, &counter});
    if (options.as_json)
        print_json(policy, warnings);
    else
        print_text(policy);
    return options.strict && counter.count > 0 ? EXIT_FAILED : EXIT_DONE;
}

static int check_main(int argc, char **argv)
{
    static const struct option known[] = {
        RULE_LONG_OPTIONS,
        {"inspect", required_argument, NULL, 'i'},
        {"secret", required_argument, NULL, 'k'},
        {"ceiling", required_argument, NULL, 'c'},
        {"strict", no_argument, NULL, 's'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    AUTO_FREE struct policy_option *rules = xcalloc((size_t)argc, sizeof(*rules));
    AUTO_FREE const char **ceilings = xcalloc((size_t)argc, sizeof(*ceilings));
    AUTO_FREE const char **inspects = xcalloc((size_t)argc, sizeof(*inspects));
    AUTO_FREE const char **secrets = xcalloc((size_t)argc, sizeof(*secrets));
    struct policy_sources sources = {
        .rules = rules, .inspects = inspects, .secrets = secrets, .ceilings = ceilings};
    struct check_options options = {0};

    for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (rule_option_action(option))
            rules[sources.rule_count++] =
                (struct policy_option){rule_option_action(option), optarg};
        else if (option == 'i')
            inspects[sources.inspect_count++] = optarg;
        else if (option == 'k')
            secrets[sources.secret_count++] = optarg;
        else if (option == 'c')
            ceilings[sources.ceiling_count++] = optarg;
        else if (option == 's')
            options.strict = true;
        else if (option == 'j')
            options.as_json = true;
        else if (option == 'h')
            return command_help(&command_check);
        else
            return command_bad_option(&command_check, option, argv);
    }
    sources.policies = (const char **)argv + optind;
    sources.policy_count = (size_t)(argc - optind);
    if (sources.policy_count + sources.rule_count + sources.inspect_count + sources.secret_count ==
        0)
        return command_misuse(&command_check, "name a policy: a file, or a preset such as pypi");
    return check(&sources, options);
}

const struct command command_check = {
    .name = "check",
    .summary = "Validate a policy, warn about its rules and print its normal form",
    .help =
        "Usage: egressctl check [OPTIONS] POLICY...\n"
        "\n"
        "Validates the policies together, warns about risky or useless rules on standard error,\n"
        "and prints the normal form. Needs no root.\n"
        "\n"
        "A POLICY with a / or a . in it is a file. Any other is a preset or an installed policy.\n"
        "\n"
        "Options:\n" RULE_OPTIONS_HELP
        "  --inspect NAME          the text after 'inspect' in a policy; repeats\n"
        "  --secret TEXT           the text after 'secret' in a policy; repeats\n"
        "  --ceiling P             also warn of the rules that the policy P leaves useless\n"
        "  --strict                exit with 1 if there is a warning\n"
        "  --json                  print one JSON object with the rules, errors and warnings\n"
        "  -h, --help              print this help\n"
        "\n"
        "Exit status: 0 valid, 1 a warning under --strict, 2 bad usage or a bad policy.\n"
        "\n"
        "Example:\n"
        "  egressctl check agent.policy\n",
    .main = check_main,
};
