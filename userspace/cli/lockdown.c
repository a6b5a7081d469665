/* `lockdown` and `unlock`. */
#include "cli/control.h"
#include "cli/control_view.h"

static int lockdown_main(int argc, char **argv)
{
    static const struct control_syntax syntax = {"sandboxes/%s/lockdown", .patience_ms = 25,
                                                 .takes_labels = true, .print = control_view_lock};

    return control_main(&command_lockdown, &syntax, argc, argv);
}

const struct command command_lockdown = {
    .name = "lockdown",
    .summary = "Deny everything now",
    .help =
        "Usage: egressctl lockdown NAME|--label K=V|--all\n"
        "\n"
        "Denies everything at once, inbound connections too, in audit mode as well. It outlasts a\n"
        "reload and a restart of the daemon: only 'unlock' lifts it.\n"
        "\n"
        "Options:\n"
        "  --label K=V     every sandbox with this label; repeats\n"
        "  --all           every sandbox\n" CONTROL_OPTIONS_HELP "\n"
        "Example:\n"
        "  egressctl lockdown --label tenant=acme\n",
    .main = lockdown_main,
};

static int unlock_main(int argc, char **argv)
{
    static const struct control_syntax syntax = {"sandboxes/%s/unlock", .takes_labels = true,
                                                 .print = control_view_lock};

    return control_main(&command_unlock, &syntax, argc, argv);
}

const struct command command_unlock = {
    .name = "unlock",
    .summary = "Lift a lockdown",
    .help = "Usage: egressctl unlock NAME|--label K=V|--all\n"
            "\n"
            "Lets the sandbox's policy apply again.\n"
            "\n"
            "Options:\n"
            "  --label K=V     every sandbox with this label; repeats\n"
            "  --all           every sandbox\n" CONTROL_OPTIONS_HELP "\n"
            "Example:\n"
            "  egressctl unlock agent\n",
    .main = unlock_main,
};
