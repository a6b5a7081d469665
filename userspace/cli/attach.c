#include "cli/output.h"
#include "cli/request.h"
#include "cli/sandbox_options.h"
#include "events/text.h"
#include "sandbox/spec.h"

enum attach_option {
    OPTION_CGROUP = OPTION_FIRST_FREE,
    OPTION_NETNS,
    OPTION_INTERFACE,
    OPTION_DNS_LISTEN,
    OPTION_JSON,
};

static void set_path(json_t *target, const char *key, const char *path)
{
    AUTO_FREE char *absolute = sandbox_options_absolute(path);

    json_object_set_new(target, key, text_to_json(absolute));
}

static void add_text(json_t *target, const char *key, const char *text)
{
    if (!json_object_get(target, key))
        json_object_set_new(target, key, json_array());
    json_array_append_new(json_object_get(target, key), text_to_json(text));
}

static const char *target_fault(const json_t *target)
{
    const bool is_cgroup = json_object_get(target, "cgroup");
    const bool is_interface = json_object_get(target, "interface");

    if (is_cgroup == is_interface)
        return "name one target: --cgroup PATH, or --interface IFACE --dns-listen ADDR";
    if (json_object_get(target, "netns") && !is_cgroup)
        return "--netns goes with --cgroup";
    if (is_interface != (json_object_get(target, "dns_listen") != NULL))
        return "--interface and --dns-listen, the host's address on that link, go together";
    return NULL;
}

static void print_result(const json_t *result)
{
    AUTO_FREE char *target = text_escape(json_text(result, "target"));
    const long long rules = json_number_at(result, "rule_count");
    const long long cut = json_number_at(result, "cut");

    printf("%s: attached to %s in %s mode, with %lld rule%s\n", json_text(result, "name"), target,
           json_text(result, "mode"), rules, output_plural(rules));
    if (json_object_get(result, "cut"))
        printf("cut %lld open connection%s\n", cut, output_plural(cut));
    else
        puts("open connections that no address rule allows end at their next packet");
}

static int attach(const struct sandbox_options *options, const json_t *target, bool as_json)
{
    CLEANUP(policy_freep) struct policy *policy = NULL;
    const json_t *warning;
    size_t index;

    if (sandbox_options_load_policy(options, &policy) < 0)
        return EXIT_USAGE;

    AUTO_JSON json_t *result = request_send(sandbox_options_request(options, policy, target));
    if (!result)
        return EXIT_FAILED;
    json_array_foreach(json_object_get(result, "warnings"), index, warning)
        log_message("warning: %s", json_string_value(warning));
    if (as_json)
        return output_json(result);
    print_result(result);
    return EXIT_DONE;
}

static int attach_main(int argc, char **argv)
{
    static const struct option known[] = {
        SANDBOX_LONG_OPTIONS,
        {"cgroup", required_argument, NULL, OPTION_CGROUP},
        {"netns", required_argument, NULL, OPTION_NETNS},
        {"interface", required_argument, NULL, OPTION_INTERFACE},
        {"dns-listen", required_argument, NULL, OPTION_DNS_LISTEN},
        {"json", no_argument, NULL, OPTION_JSON},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    CLEANUP(sandbox_options_clear) struct sandbox_options options = {0};
    AUTO_JSON json_t *target = json_object();
    bool as_json = false;
    struct error error;

    for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (option >= OPTION_CGROUP && option <= OPTION_NETNS && !*optarg)
            return command_misuse(&command_attach, "a path cannot be empty");
        if (option == OPTION_CGROUP)
            set_path(target, "cgroup", optarg);
        else if (option == OPTION_NETNS)
            set_path(target, "netns", optarg);
        else if (option == OPTION_INTERFACE)
            json_object_set_new(target, "interface", text_to_json(optarg));
        else if (option == OPTION_DNS_LISTEN)
            add_text(target, "dns_listen", optarg);
        else if (option == OPTION_JSON)
            as_json = true;
        else if (option == 'h')
            return command_help(&command_attach);
        else if (!sandbox_options_take(&options, &command_attach, option, argv))
            return EXIT_USAGE;
    }
    if (optind < argc)
        return command_misuse(&command_attach, "unexpected argument '%s'", argv[optind]);
    if (target_fault(target))
        return command_misuse(&command_attach, "%s", target_fault(target));
    if (sandbox_spec_check(target, &error) < 0)
        return command_misuse(&command_attach, "%s", error.text);
    return attach(&options, target, as_json);
}

const struct command command_attach = {
    .name = "attach",
    .summary = "Enforce a policy on something that already runs",
    .help = "Usage: egressctl attach TARGET [OPTIONS]\n"
            "\n"
            "Returns once the target is enforced. Open connections that no address rule allows\n"
            "are cut. With no --policy or --allow, everything is denied.\n"
            "\n"
            "Targets:\n"
            "  --cgroup PATH           a cgroup v2 directory, with all below it\n"
            "  --netns PATH            its network namespace, if no process is in it yet\n"
            "  --interface IFACE       the host's end of a VM's or a network stack's link\n"
            "  --dns-listen ADDR       the host's address on that link; one for each family\n"
            "\n"
            "Options:\n" SANDBOX_OPTIONS_HELP "  --json                  print the result as JSON\n"
            "  -h, --help              print this help\n"
            "\n"
            "Example:\n"
            "  sudo egressctl attach --cgroup /sys/fs/cgroup/agent --name agent --policy pypi\n",
    .main = attach_main,
};
