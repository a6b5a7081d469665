/* apt's sources. */
#include <fcntl.h>

#include "base/file.h"
#include "cli/import/hosts.h"
#include "cli/import/mirrors.h"
#include "policy/text.h"

#define MIRROR_LIST "mirror+file:"
#define MAX_LIST_BYTES ((size_t)1 << 20)

static void read_mirror_list(struct import *import, char *path)
{
    AUTO_FREE char *text = NULL;
    size_t size;

    if (*path && path[strlen(path) - 1] == '/')
        path[strlen(path) - 1] = '\0';
    if (file_read_at(AT_FDCWD, path, MAX_LIST_BYTES, &text, &size) < 0) {
        import_skip(import, IMPORT_ALLOW, path, "this list of mirrors cannot be read");
        return;
    }
    if (!import_spend(import, size, "its sources name too many long lists of mirrors"))
        return;

    char *rest = text;

    for (char *line; (line = policy_text_take_line(&rest));) {
        const char *url = hosts_take_word(&line, "");

        if (url && *url != '#')
            mirrors_import_url(import, url);
    }
}

/* apt prints a source once for each index that it would fetch from there. */
static void read_sources(struct import *import, char *sources)
{
    AUTO_JSON json_t *seen = json_object();

    for (char *url; !import->excess && (url = policy_text_take_line(&sources));) {
        if (json_object_get(seen, url))
            continue;
        json_object_set_new_nocheck(seen, url, json_true());
        if (strncmp(url, MIRROR_LIST, strlen(MIRROR_LIST)) == 0)
            read_mirror_list(import, url + strlen(MIRROR_LIST));
        else
            mirrors_import_url(import, url);
    }
}

static int read_apt(struct import *import, struct error *error)
{
    AUTO_FREE char *sources = NULL;
    AUTO_FREE char *settings = NULL;
    int result = mirrors_ask(
        import, (const char *[]){"apt-get", NULL},
        (const char *[]){"indextargets", "--no-release-info", "--format", "$(REPO_URI)", NULL},
        &sources, error);

    if (result == 0)
        result = mirrors_ask(import, (const char *[]){"apt-config", NULL},
                             (const char *[]){"dump", "--format", "%v%n", "Acquire::http::Proxy",
                                              "Acquire::https::Proxy", NULL},
                             &settings, error);
    if (result < 0)
        return result;

    read_sources(import, sources);

    char *rest = settings;

    for (const char *proxy; (proxy = policy_text_take_line(&rest));)
        if (strstr(proxy, "://"))
            mirrors_note_proxy(import, proxy);
    return 0;
}

const struct import_format import_apt = {.name = "apt", .is_client = true, .read = read_apt};
