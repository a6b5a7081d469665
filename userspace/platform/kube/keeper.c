#include "platform/kube/keeper.h"

#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include "api/instance.h"
#include "base/cleanup.h"

void kube_keeper_check(struct kube_keeper *keeper)
{
    char program[] = "egressctl", command[] = "daemon";
    char *const arguments[] = {program, command, NULL};
    struct error error;

    if (keeper->child && waitpid(keeper->child, NULL, WNOHANG) != 0) {
        log_message("the daemon has ended");
        keeper->child = 0;
    }
    if (keeper->child || instance_daemon(&error) != -ESRCH)
        return;

    const int failure =
        posix_spawn(&keeper->child, "/proc/self/exe", NULL, NULL, arguments, environ);
    if (failure) {
        log_message("cannot start the daemon: %s", strerror(failure));
        keeper->child = 0;
    }
}

void kube_keeper_stop(struct kube_keeper *keeper)
{
    const pid_t child = TAKE(keeper->child, 0);

    if (child && kill(child, SIGTERM) == 0)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
}
