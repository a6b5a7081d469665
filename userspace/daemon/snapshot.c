#include "daemon/snapshot.h"

#include <stdio.h>

#include "sandbox/usage.h"

static struct export_counters convert(const struct usage_counters *usage)
{
    struct export_counters counters = {
        {0}, usage->allowed, usage->denied, usage->audited, usage->lost};

    memcpy(counters.reasons, usage->reasons, sizeof(counters.reasons));
    return counters;
}

void snapshot_take(const struct sandboxes *all, struct export_snapshot *snapshot)
{
    const struct host_usage host = usage_of_host(all);

    snapshot->host = convert(&host.counters);
    snapshot->lookups = host.lookups;
    snapshot->learned_quota = host.learned_quota;
    for (size_t i = 0; i < EXPORT_MAPS; i++) {
        struct export_map *map = &snapshot->maps[i];

        *map = (struct export_map){"", host.maps[i].entries, host.maps[i].capacity};
        snprintf(map->name, sizeof(map->name), "%s", host.maps[i].name);
    }
    for (const struct sandbox *sandbox = NULL; (sandbox = sandboxes_next(all, sandbox));) {
        const struct sandbox_usage usage = usage_of_sandbox(sandbox);
        struct export_sandbox *entry = &snapshot->sandboxes[snapshot->sandbox_count++];

        *entry = (struct export_sandbox){"", convert(&usage.counters), usage.learned};
        snprintf(entry->name, sizeof(entry->name), "%s", usage.name);
    }
}
