/* The channels of conda, mamba or micromamba, each of which expands its own aliases into URLs. */
#include "cli/import/document.h"
#include "cli/import/mirrors.h"

static int read_conda(struct import *import, struct error *error)
{
    AUTO_FREE char *output = NULL;
    AUTO_JSON json_t *info = NULL;
    int result = mirrors_ask(import, (const char *[]){"conda", "mamba", "micromamba", NULL},
                             (const char *[]){"info", "--json", NULL}, &output, error);

    if (result == 0)
        result = document_read_json(output, &info, error);
    if (result < 0)
        return result;
    if (mirrors_is_offline(import, info))
        return 0;

    const json_t *channels = json_object_get(info, "channels");

    for (size_t i = 0; i < json_array_size(channels); i++) {
        const char *url = json_string_value(json_array_get(channels, i));

        /* conda lists the keyword `nodefaults` as if it were a channel. */
        if (url && !strstr(url, "/nodefaults/"))
            mirrors_import_url(import, url);
    }
    return 0;
}

const struct import_format import_conda = {.name = "conda", .is_client = true, .read = read_conda};
