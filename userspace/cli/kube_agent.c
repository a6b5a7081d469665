#include <getopt.h>

#include "base/paths.h"
#include "base/program.h"
#include "cli/command.h"
#include "cli/request.h"
#include "platform/kube/call.h"

static int probe(void)
{
    AUTO_JSON json_t *request = json_pack("{s:s}", "command", "ready");
    AUTO_JSON json_t *result = NULL;
    struct error error;
    const int status = kube_call(request, &result, &error);

    return status < 0 ? request_failed(status, &error) : EXIT_DONE;
}

/* The agent is a program of its own, so that no other command has to load libcurl. */
static int become_agent(const char *first, const char *second, const char *third)
{
    AUTO_FREE char *agent = program_sibling("egressctl-kube");
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    struct error error;

    if (self)
        execl(agent, agent, self, first, second, third, NULL);
    return request_failed(error_errno(&error, -errno, "cannot run %s", agent), &error);
}

static int kube_agent_main(int argc, char **argv)
{
    static const struct option known[] = {
        {"node", required_argument, NULL, 'n'},
        {"namespace", required_argument, NULL, 's'},
        {"uninstall", no_argument, NULL, 'u'},
        {"no-trail", no_argument, NULL, 't'},
        {"ready", no_argument, NULL, 'r'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    const char *node = NULL, *home = "egressctl", *no_trail = NULL;
    bool probing = false, uninstalling = false;

    for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (option == 'n')
            node = optarg;
        else if (option == 's')
            home = optarg;
        else if (option == 'u')
            uninstalling = true;
        else if (option == 't')
            no_trail = "--no-trail";
        else if (option == 'r')
            probing = true;
        else if (option == 'h')
            return command_help(&command_kube_agent);
        else
            return command_bad_option(&command_kube_agent, option, argv);
    }
    if (optind < argc)
        return command_misuse(&command_kube_agent, "unexpected argument '%s'", argv[optind]);
    if (uninstalling && (probing || node))
        return command_misuse(&command_kube_agent,
                              "--uninstall goes with neither --node nor --ready");
    if (probing)
        return probe();
    if (!uninstalling && (!kube_is_name(node) || !kube_is_name(home)))
        return command_misuse(&command_kube_agent,
                              "--node is required, and each name is as Kubernetes has it");
    if (paths_get()->is_private)
        return command_misuse(&command_kube_agent, "a node has one agent: unset EGRESSCTL_DIR");
    return uninstalling ? become_agent("--uninstall", NULL, NULL)
                        : become_agent(node, home, no_trail);
}

const struct command command_kube_agent = {
    .name = "kube-agent",
    .summary = "Enforce a Kubernetes node's pods, from the DaemonSet",
    .help = "Usage: egressctl kube-agent --node NAME [OPTIONS]\n"
            "       egressctl kube-agent --ready | --uninstall\n"
            "\n"
            "Installs the CNI plugin, runs the daemon, and gives this node's pods the policies\n"
            "in ConfigMaps. 'kubectl apply -k packaging/kubernetes' deploys it.\n"
            "\n"
            "Options:\n"
            "  --node NAME       this node\n"
            "  --namespace NAME  where the DaemonSet and the policies are (egressctl)\n"
            "  --no-trail        do not copy the audit trail to standard output\n"
            "  --uninstall       take the plugin off this node, and free its pods\n"
            "  --ready           only check that an agent serves this node\n"
            "  -h, --help        print this help\n"
            "\n"
            "Example:\n"
            "  sudo egressctl kube-agent --ready\n",
    .main = kube_agent_main,
};
