/* pip's indexes, as `pip install` would use them. */
#include "base/alloc.h"
#include "cli/import/hosts.h"
#include "cli/import/mirrors.h"

/* The value that wins, from lines like global.index-url='...', or NULL. The caller frees it. */
static char *find_setting(const char *lines, const char *name)
{
    static const char *const sections[] = {":env:", "install", "global"};

    for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
        AUTO_FREE char *key = xasprintf("\n%s.%s=", sections[i], name);
        const char *found = strstr(lines, key);
        const char *quoted = found ? found + strlen(key) : "";
        const size_t length = strcspn(quoted, "\n");

        if (length <= strlen("''"))
            continue;

        char *value = xasprintf("%.*s", (int)length - 2, quoted + 1);

        /* Python's spelling of the white space between several URLs. */
        for (char *escape = value; (escape = strchr(escape, '\\')) && escape[1]; escape += 2)
            if (strchr("nt", escape[1]))
                escape[0] = escape[1] = ' ';
        return value;
    }
    return NULL;
}

static void import_urls(struct import *import, char *urls)
{
    for (const char *url; urls && (url = hosts_take_word(&urls, ""));) {
        if (strncmp(url, "https://pypi.org/", strlen("https://pypi.org/")) == 0)
            import_preset(import, "pypi");
        else
            mirrors_import_url(import, url);
    }
}

static bool is_true(const char *value)
{
    return value && (strchr("1tTyY", *value) || strcasecmp(value, "on") == 0);
}

static int read_pip(struct import *import, struct error *error)
{
    AUTO_FREE char *output = NULL;
    const int result = mirrors_ask(import, (const char *[]){"pip", "pip3", NULL},
                                   (const char *[]){"config", "list", NULL}, &output, error);

    if (result < 0)
        return result;

    AUTO_FREE char *lines = xasprintf("\n%s", output);
    AUTO_FREE char *no_index = find_setting(lines, "no-index");
    AUTO_FREE char *index = find_setting(lines, "index-url");
    AUTO_FREE char *extra = find_setting(lines, "extra-index-url");
    AUTO_FREE char *links = find_setting(lines, "find-links");
    AUTO_FREE char *proxy = find_setting(lines, "proxy");

    if (!is_true(no_index)) {
        if (!index)
            import_preset(import, "pypi");
        import_urls(import, index);
        import_urls(import, extra);
    }
    import_urls(import, links);
    mirrors_note_proxy(import, proxy);
    return 0;
}

const struct import_format import_pip = {.name = "pip", .is_client = true, .read = read_pip};
