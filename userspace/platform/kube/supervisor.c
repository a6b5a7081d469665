#include "platform/kube/supervisor.h"

#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include "api/instance.h"
#include "base/cleanup.h"

void kube_supervisor_check(struct kube_supervisor *supervisor, const char *egressctl)
{
    char program[] = "egressctl", command[] = "daemon";
    char *const arguments[] = {program, command, NULL};
    struct error error;

    if (supervisor->child && waitpid(supervisor->child, NULL, WNOHANG) != 0) {
        log_message("the daemon has ended");
        supervisor->child = 0;
    }
    if (supervisor->child || instance_daemon(&error) != -ESRCH)
        return;

    const int failure = posix_spawn(&supervisor->child, egressctl, NULL, NULL, arguments, environ);
    if (failure) {
        log_message("cannot start the daemon: %s", strerror(failure));
        supervisor->child = 0;
    }
}

void kube_supervisor_stop(struct kube_supervisor *supervisor)
{
    const pid_t child = TAKE(supervisor->child, 0);

    if (child && kill(child, SIGTERM) == 0)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
}
