#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/command.h"
#include "workers/dns/protocol.h"
#include "workers/dns/worker.h"

static bool was_started_by_daemon(void)
{
    int type = 0;
    socklen_t size = sizeof(type);

    return getsockopt(DNS_ORDERS_FD, SOL_SOCKET, SO_TYPE, &type, &size) == 0 &&
           type == SOCK_SEQPACKET;
}

static int dns_worker_main(int argc, char **argv)
{
    struct error error;

    (void)argv;
    if (argc != 1 || !was_started_by_daemon())
        return command_misuse(&command_dns_worker, "only the daemon starts this command");

    /* It would be listed as "exe", after the link that it was started by. */
    prctl(PR_SET_NAME, "egressctl-dns");

    const int result = dns_worker_run(&error);

    if (result < 0)
        log_message("DNS worker: %s", error.text);
    _exit(result < 0 ? EXIT_FAILED : EXIT_DONE);
}

const struct command command_dns_worker = {
    .name = "dns-worker",
    .help = "Usage: egressctl dns-worker\n\n"
            "The daemon's unprivileged resolver process. The daemon starts it by itself.\n",
    .main = dns_worker_main,
};
