#include "policy/presets.h"

#include <string.h>
#include <strings.h>

#include "policy/text.h"
#include "util/alloc.h"
#include "util/cleanup.h"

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

char *preset_advice(const char *wanted)
{
    AUTO_FREE char *list = xstrdup("the presets are");

    for (const struct preset *preset = presets; preset->name; preset++) {
        if (policy_text_resembles(wanted, preset->name))
            return xasprintf("did you mean '%s'?", preset->name);

        AUTO_FREE char *shorter = list;

        list = xasprintf("%s%s %s", shorter, preset == presets ? "" : ",", preset->name);
    }
    return TAKE_PTR(list);
}
