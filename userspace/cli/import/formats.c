#include "cli/import/formats.h"

/* In the order of detection, which ends at the list. */
static const struct import_format *const formats[] = {
    &import_cilium, &import_kubernetes, &import_harden_runner, &import_claude, &import_awf,
    &import_codex,  &import_squid,      &import_list,          &import_apt,    &import_npm,
    &import_conda,  &import_pip,        &import_url_list,      NULL,
};

const struct import_format *import_find_format(const char *name)
{
    for (const struct import_format *const *format = formats; *format; format++)
        if (strcmp((*format)->name, name) == 0)
            return *format;
    return NULL;
}

const struct import_format *import_detect_format(const char *text)
{
    for (const struct import_format *const *format = formats; (*format)->signature; format++)
        if (import_has_signature(*format, text))
            return *format;
    return &import_list;
}
