#include "policy/presets.h"

#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "policy/text.h"

const struct preset presets[] = {
#include "presets.inc"
    {0},
};

const struct preset *preset_find(const char *name)
{
    for (const struct preset *preset = presets; preset->name; preset++)
        if (strcasecmp(preset->name, name) == 0)
            return preset;
    return NULL;
}

static bool depends_on_mirror(const char *tool)
{
    return strcmp(tool, "apt") == 0 || strcmp(tool, "npm") == 0 || strcmp(tool, "conda") == 0;
}

char *preset_advice(const char *wanted)
{
    if (depends_on_mirror(wanted))
        return xasprintf(
            "the hosts of %s depend on your mirror, and 'egressctl import --from %s' prints their rules",
            wanted, wanted);

    AUTO_FREE char *list = xstrdup("the presets are");

    for (const struct preset *preset = presets; preset->name; preset++) {
        if (policy_text_resembles(wanted, preset->name))
            return xasprintf("did you mean '%s'?", preset->name);

        AUTO_FREE char *shorter = list;

        list = xasprintf("%s%s %s", shorter, preset == presets ? "" : ",", preset->name);
    }
    return TAKE_PTR(list);
}
