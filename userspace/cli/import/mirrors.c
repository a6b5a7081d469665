#include "cli/import/mirrors.h"

#include "base/alloc.h"
#include "base/process.h"

#define MAX_ARGUMENTS 8

int mirrors_ask(struct import *import, const char *const *programs, const char *const *arguments,
                char **output, struct error *error)
{
    const char *command[MAX_ARGUMENTS + 2] = {0};

    for (size_t i = 0; i < MAX_ARGUMENTS && arguments[i]; i++)
        command[i + 1] = arguments[i];
    for (const char *const *program = programs; *program; program++) {
        command[0] = *program;

        const int status = process_run(command, output);

        if (status > 0)
            return error_set(error, -EIO, "'%s %s' failed", *program, arguments[0]);
        if (status == -EFBIG)
            return error_set(error, status, "%s printed more than 16 MB", *program);
        if (status == 0) {
            import->input_size += strlen(*output);
            return 0;
        }
        if (status != -ENOENT)
            return error_errno(error, status, "cannot run %s", *program);
    }
    return error_set(error, -ENOENT, "%s is not on the PATH", programs[0]);
}

/* "host" or "host:port", or NULL where an unescaped password makes it unclear. */
static char *authority_of(const char *url)
{
    const char *start = strstr(url, "://") ? strstr(url, "://") + strlen("://") : url;
    const char *end = start + strcspn(start, "/?#");
    const char *at = memrchr(start, '@', (size_t)(end - start));

    /* In a path, an @ starts a segment: npm's scopes. */
    for (const char *later = end; (later = strchr(later, '@')); later++)
        if (later[-1] != '/')
            return NULL;
    start = at ? at + 1 : start;
    return xasprintf("%.*s", (int)(end - start), start);
}

void mirrors_import_url(struct import *import, const char *url)
{
    const bool is_secure = strncasecmp(url, "https://", strlen("https://")) == 0;

    if (!strstr(url, "://") || strstr(url, ":///"))
        return;

    AUTO_FREE char *authority = authority_of(url);

    if (!authority) {
        import_skip(import, IMPORT_ALLOW, "a URL", "its password has an unescaped /, ? or #");
        return;
    }
    if (!is_secure && strncasecmp(url, "http://", strlen("http://")) != 0) {
        import_skip(import, IMPORT_ALLOW, authority, "its scheme is neither http nor https");
        return;
    }

    char *host = authority + (*authority == '[');
    char *end = host + strcspn(host, *authority == '[' ? "]" : ":");
    const char *colon = strchr(end, ':');
    const char *port = is_secure ? "443" : "80";

    port = colon && colon[1] ? colon + 1 : port;
    *end = '\0';

    AUTO_FREE char *ports = xasprintf("tcp %s", port);

    if (port[strspn(port, "0123456789")] || strpbrk(host, "*?") || *host == '.')
        import_skip(import, IMPORT_ALLOW, "a URL", "it has no valid host and port");
    else
        import_rule(import, IMPORT_ALLOW, host, ports);
}

void mirrors_note_proxy(struct import *import, const char *url)
{
    if (!url || !*url)
        return;

    AUTO_FREE char *authority = authority_of(url);
    AUTO_FREE char *entry = xasprintf("the proxy %s", authority ? authority : "");

    import_skip(import, IMPORT_ALLOW, entry, "allowing it opens all that it reaches");
}

bool mirrors_is_offline(struct import *import, const json_t *settings)
{
    const bool is_offline = json_is_true(json_object_get(settings, "offline"));

    if (is_offline)
        import_skip(import, IMPORT_ALLOW, "the mirrors", "`offline` is set, so none is in use");
    return is_offline;
}
