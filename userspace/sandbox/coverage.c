#include "sandbox/coverage.h"

static void add_gap(json_t *gaps, const char *what, const char *why)
{
    json_array_append_new(gaps, json_pack("{s:s, s:s}", "what", what, "why", why));
}

json_t *coverage_layers(const struct sandbox *sandbox)
{
    return sandbox->network.lookups ? json_pack("[s, s, s]", "dns", "connect", "packet")
                                    : json_pack("[s, s]", "connect", "packet");
}

json_t *coverage_gaps(const struct sandbox *sandbox)
{
    json_t *gaps = json_array(), *path;
    size_t index;

    add_gap(gaps, "other sites on an allowed name's address",
            "the name is not checked on the wire");
    if (!sandbox->spec.owner)
        add_gap(gaps, "frames written with AF_PACKET",
                "they pass no cgroup hook; take CAP_NET_RAW from the workload");
    json_array_foreach(json_object_get(sandbox->spec.json, "exposed"), index, path)
        add_gap(gaps, json_string_value(path),
                "--expose-socket left it in reach, and its service acts outside the sandbox");
    return gaps;
}

json_t *coverage_warnings(const struct sandbox *sandbox)
{
    (void)sandbox;
    return json_array();
}
