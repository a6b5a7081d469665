#include "sandbox/enforcement/coverage.h"

#include <linux/capability.h>

#include "base/alloc.h"
#include "datapath/cgroup.h"
#include "datapath/hooks.h"
#include "events/text.h"
#include "sandbox/enforcement/guards.h"

#define HAS(capabilities, one) ((capabilities) >> (one)&1)

void coverage_add_gap(json_t *gaps, const char *what, const char *why)
{
    json_array_append_new(gaps, json_pack("{s:s, s:s}", "what", what, "why", why));
}

json_t *coverage_layers(const struct sandbox *sandbox)
{
    return json_pack("[s*, s, s, s*]", sandbox->network.lookups ? "dns" : NULL, "connect", "packet",
                     sandbox->network.veth_count ? "tc" : NULL);
}

static void add_frame_gap(const char *interface, const char *why, void *context)
{
    AUTO_FREE char *name = text_escape(interface);
    AUTO_FREE char *what = xasprintf("frames written with AF_PACKET (CAP_NET_RAW) on %s", name);

    coverage_add_gap(context, what, why);
}

/* A sandbox of an older `run` has neither member. */
static void add_broker_gap(const struct sandbox *sandbox, json_t *gaps)
{
    const char *why = json_text(sandbox->spec.json, "unbrokered");

    if (!json_is_true(json_object_get(sandbox->spec.json, "brokered")))
        coverage_add_gap(gaps, "abstract Unix sockets, and others that are not hidden",
                         why ? why : "an older egressctl started the command");
}

/* What the workload's privileges leave open. Of an empty cgroup, only CAP_NET_RAW is assumed. */
static json_t *privilege_gaps(const struct sandbox *sandbox)
{
    json_t *gaps = json_array();
    uint64_t held;

    if (sandbox->spec.owner) {
        add_broker_gap(sandbox, gaps);
        return gaps;
    }
    if (!cgroup_capabilities(sandbox->cgroup, &held))
        held = 1U << CAP_NET_RAW;
    guards_visit_gaps(sandbox, HAS(held, CAP_NET_RAW), add_frame_gap, gaps);
    if (HAS(held, CAP_SYS_ADMIN))
        coverage_add_gap(gaps, "a process with CAP_SYS_ADMIN",
                         "it can leave the cgroup or remove the programs");
    else if (HAS(held, CAP_NET_ADMIN))
        coverage_add_gap(gaps, "a process with CAP_NET_ADMIN",
                         "it can redirect allowed traffic with NAT or a tunnel");
    return gaps;
}

json_t *coverage_gaps(const struct sandbox *sandbox)
{
    json_t *gaps = privilege_gaps(sandbox), *path;
    size_t index;

    if (strcmp(sandbox->spec.kind, "docker") == 0)
        coverage_add_gap(gaps, "the first moments after a restart",
                         "the daemon hears of it afterwards; 'egressctl oci-runtime' has no gap");
    if (json_is_true(json_object_get(sandbox->spec.json, "brokered")) &&
        !hooks_have_unix(sandbox->cgroup))
        coverage_add_gap(gaps, "abstract Unix sockets, and those that appear during the run",
                         "before Linux 6.7, io_uring or a race between threads can reach them");
    json_array_foreach(json_object_get(sandbox->spec.json, "exposed"), index, path)
        coverage_add_gap(
            gaps, json_string_value(path),
            "--expose-socket left it in reach, and its service acts outside the sandbox");
    return gaps;
}

json_t *coverage_as_warnings(const json_t *gaps)
{
    json_t *warnings = json_array(), *gap;
    size_t index;

    json_array_foreach(gaps, index, gap)
        json_array_append_new(warnings, json_sprintf("not covered: %s: %s", json_text(gap, "what"),
                                                     json_text(gap, "why")));
    return warnings;
}

json_t *coverage_warnings(const struct sandbox *sandbox)
{
    AUTO_JSON json_t *gaps = privilege_gaps(sandbox);

    return coverage_as_warnings(gaps);
}
