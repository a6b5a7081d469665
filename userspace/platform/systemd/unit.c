#include "platform/systemd/unit.h"

#include <ctype.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/process.h"
#include "base/program.h"
#include "datapath/cgroup.h"
#include "datapath/hooks.h"
#include "datapath/host.h"

#define DROP_IN "00-egressctl.conf" /* early, so that it runs before other drop-ins' commands */

/* The value of a KEY=VALUE line, or "". The caller frees it. */
static char *property(const char *lines, const char *key)
{
    AUTO_FREE char *all = xasprintf("\n%s", lines);
    AUTO_FREE char *start = xasprintf("\n%s=", key);
    const char *found = strstr(all, start);
    const char *value = found ? found + strlen(start) : "";

    return xasprintf("%.*s", (int)strcspn(value, "\n"), value);
}

static bool is_template(const char *name)
{
    const char *at = strchr(name, '@');

    return at && (!at[1] || strcmp(at, "@.service") == 0);
}

/* Templates cannot be shown, so this asks about one of its instances. */
static int show(const char *name, char **lines, struct error *error)
{
    AUTO_FREE char *instance = is_template(name)
                                   ? xasprintf("%.*s@any.service", (int)strcspn(name, "@"), name)
                                   : xstrdup(name);
    const char *const arguments[] = {"systemctl", "show",   "--property=Id,LoadState,ControlGroup",
                                     "--",        instance, NULL};

    if (access("/run/systemd/system", F_OK) < 0)
        return error_set(error, -ENOENT, "systemd does not run this host; use --cgroup PATH");
    if (strpbrk(name, "*?[/"))
        return error_set(error, -EINVAL, "--unit takes the name of one unit");

    const int status = process_run(arguments, lines);
    if (status != 0)
        return error_errno(error, status < 0 ? status : -EIO, "systemctl cannot show %s", name);
    return 0;
}

static json_t *sandbox_name(const char *unit)
{
    AUTO_FREE char *name = xasprintf("%.128s", unit + strspn(unit, "-_."));

    for (char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("._-", *c))
            *c = '-';
    return json_string(name);
}

int unit_resolve(const char *name, json_t *spec, struct error *error)
{
    AUTO_FREE char *lines = NULL;
    AUTO_FREE char *mount = NULL;
    int result = show(name, &lines, error);

    if (result == 0)
        result = host_cgroup_mount(&mount, error);
    if (result < 0)
        return result;

    AUTO_FREE char *id = is_template(name)
                             ? xasprintf("%.*s@.service", (int)strcspn(name, "@"), name)
                             : property(lines, "Id");
    AUTO_FREE char *state = property(lines, "LoadState");
    AUTO_FREE char *cgroup = is_template(name) ? xstrdup("") : property(lines, "ControlGroup");
    const char *type = strrchr(id, '.');
    const bool persists = json_object_get(spec, "persist");

    if (strcmp(state, "loaded") != 0 && !*cgroup)
        return error_set(error, -ENOENT, "systemd has no unit %s: it is %s", id, state);
    if (persists && (!type || strcmp(type, ".service") != 0))
        return error_set(error, -ENOTSUP, "--persist needs a service, and %s is none", id);
    if (!*cgroup && !persists)
        return error_set(error, -ESRCH, "%s is not running; --persist enforces it from its start",
                         id);

    json_object_update_new(spec, json_pack("{s:s, s:s}", "kind", "unit", "unit", id));
    if (!json_object_get(spec, "name"))
        json_object_set_new(spec, "name", sandbox_name(id));
    if (*cgroup)
        json_object_set_new(spec, "cgroup", json_sprintf("%s%s", mount, cgroup));
    return 0;
}

bool unit_is_enforced(const json_t *spec)
{
    struct error error;
    AUTO_CLOSE const int cgroup = cgroup_open(json_text(spec, "cgroup"), &error);

    return cgroup >= 0 && hooks_cover(cgroup) > 0;
}

/* One word of a command line, with nothing left for systemd to expand. */
static void put_word(FILE *out, const char *word)
{
    fputs(" \"", out);
    for (; *word; word++) {
        if (*word == '%' || *word == '$')
            fprintf(out, "%c%c", *word, *word);
        else if (*word == '"' || *word == '\\' || iscntrl((unsigned char)*word))
            fprintf(out, "\\x%02x", (unsigned char)*word);
        else
            fputc(*word, out);
    }
    fputc('"', out);
}

/* ExecCondition runs before every ExecStartPre, and with a + it runs as root. */
static char *drop_in_text(const char *program, const json_t *arguments)
{
    size_t index;
    const json_t *argument;
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    fputs("# Written by 'egressctl attach --unit --persist'. To undo it, remove this file and run\n"
          "# 'systemctl daemon-reload'.\n"
          "[Service]\n"
          "ExecCondition=+/usr/bin/env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin",
          out);
    if (paths_get()->is_private) {
        AUTO_FREE char *variable = xasprintf("EGRESSCTL_DIR=%s", paths_get()->runtime);

        put_word(out, variable);
    }
    put_word(out, program);
    fputs(" " UNIT_HOOK_COMMAND, out);
    json_array_foreach(arguments, index, argument)
        put_word(out, json_string_value(argument));
    fputs(" -- %n\n", out);
    return text_stream_close(&stream);
}

int unit_persist(const json_t *spec, const json_t *arguments, char **path, struct error *error)
{
    AUTO_FREE char *program = NULL;
    int result = program_trusted_path(&program, error);
    if (result < 0)
        return result;

    AUTO_FREE char *directory = xasprintf("/etc/systemd/system/%s.d", json_text(spec, "unit"));
    AUTO_FREE char *text = drop_in_text(program, arguments);

    result = file_make_directory(directory, 0755);
    *path = xasprintf("%s/" DROP_IN, directory);
    if (result == 0)
        result = file_replace(*path, text, strlen(text), 0644);
    if (result < 0)
        return error_errno(error, result, "cannot write %s", *path);
    if (process_run((const char *[]){"systemctl", "daemon-reload", NULL}, NULL) != 0)
        return error_set(error, -EIO, "wrote %s, but 'systemctl daemon-reload' failed", *path);
    return 0;
}
