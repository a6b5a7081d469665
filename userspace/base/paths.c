#include "base/paths.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/path.h"

const struct paths *paths_get(void)
{
    static struct paths paths;

    if (paths.runtime)
        return &paths;

    const char *variable = getenv("EGRESSCTL_DIR");
    const char *root = variable && *variable ? path_absolute(variable) : NULL;
    const char *etc = root ? root : "/etc/egressctl";

    paths.is_private = root != NULL;
    paths.runtime = root ? root : "/run/egressctl";
    paths.logs = root ? root : "/var/log/egressctl";
    paths.pins = root ? xasprintf("%s/pins", root) : "/sys/fs/bpf/egressctl";
    paths.socket = xasprintf("%s/api.sock", paths.runtime);
    paths.old_socket = xasprintf("%s/control.sock", paths.runtime);
    paths.pid = xasprintf("%s/daemon.pid", paths.runtime);
    paths.state = xasprintf("%s/state", paths.runtime);
    paths.policies = xasprintf("%s/policies", etc);
    paths.secrets = xasprintf("%s/secrets", etc);
    paths.config = xasprintf("%s/daemon.conf", etc);
    paths.events = xasprintf("%s/events.jsonl", paths.logs);
    paths.policy_files = xasprintf("%s/policy-files", paths.logs);
    paths.daemon_log = xasprintf("%s/daemon.log", paths.logs);
    return &paths;
}
