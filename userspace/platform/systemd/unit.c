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
#include "resolver_sockets.h"

/* Early, so that it runs before other drop-ins' commands. One under /etc hides one under /run. */
#define RELAY_FILE "egressctl-relay.json"
#define DROP_IN "%s/systemd/system/%s.d/00-egressctl.conf"
#define WORKLOAD_PREFIX "unit:"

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

static char *sandbox_name(const char *unit)
{
    char *name = xasprintf("%.128s", unit + strspn(unit, "-_."));

    for (char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("._-", *c))
            *c = '-';
    return name;
}

int unit_resolve(const char *name, struct sandbox_config *config, struct error *error)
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

    if (strcmp(state, "loaded") != 0 && !*cgroup)
        return error_set(error, -ENOENT, "systemd has no unit %s: it is %s", id, state);
    config->kind = KIND_UNIT;
    if (!config->name)
        config->name = sandbox_name(id);
    if (string_equal(type, ".service"))
        config->workload = xasprintf(WORKLOAD_PREFIX "%s", id);
    if (*cgroup)
        config->cgroup = xasprintf("%s%s", mount, cgroup);
    return 0;
}

const char *unit_of_workload(const char *workload)
{
    const size_t length = strlen(WORKLOAD_PREFIX);

    return workload && strncmp(workload, WORKLOAD_PREFIX, length) == 0 ? workload + length : NULL;
}

bool unit_is_enforced(const struct sandbox_config *config)
{
    struct error error;
    AUTO_CLOSE const int cgroup = cgroup_open(config->cgroup, &error);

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

/*
 * For a kernel that cannot close their sockets. A mount on a socket would end when its service
 * restarts, so these cover directories. They keep the service's own mounts from the host, so a
 * host with no such resolver gets none.
 */
static void hide_resolvers(FILE *out)
{
    static const char *const sockets[] = {RESOLVER_SOCKETS};

    for (size_t i = 0; i < ARRAY_SIZE(sockets); i++)
        if (access(sockets[i], F_OK) == 0)
            fprintf(out, "TemporaryFileSystem=%.*s:ro\n",
                    (int)(strrchr(sockets[i], '/') - sockets[i]), sockets[i]);

    /* /etc/resolv.conf is a link to one of these. */
    if (access(SOCKET_OF_RESOLVED, F_OK) == 0)
        fputs("BindReadOnlyPaths=-/run/systemd/resolve/stub-resolv.conf "
              "-/run/systemd/resolve/resolv.conf\n",
              out);
}

/* ExecCondition runs before every ExecStartPre, and with a + it runs as root. */
static char *drop_in_text(const char *comment, const char *program, const struct strings *arguments)
{
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    fputs(comment, out);
    fputs("[Service]\nExecCondition=+/usr/bin/env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin", out);
    if (paths_get()->is_private) {
        AUTO_FREE char *variable = xasprintf("EGRESSCTL_DIR=%s", paths_get()->runtime);

        put_word(out, variable);
    }
    put_word(out, program);
    fputs(" " UNIT_HOOK_COMMAND, out);
    for (size_t i = 0; i < arguments->count; i++)
        put_word(out, arguments->items[i]);
    fputs(" -- %n\n", out);
    if (!kernel_can_read_unix_paths())
        hide_resolvers(out);
    return text_stream_close(&stream);
}

static bool reload_systemd(void)
{
    return process_run((const char *[]){"systemctl", "daemon-reload", NULL}, NULL) == 0;
}

static int write_drop_in(const char *path, const char *comment, const struct strings *arguments,
                         struct error *error)
{
    AUTO_FREE char *program = NULL;
    int result = program_trusted_path(&program, error);
    if (result < 0)
        return result;

    AUTO_FREE char *directory = xasprintf("%.*s", (int)(strrchr(path, '/') - path), path);
    AUTO_FREE char *text = drop_in_text(comment, program, arguments);

    result = file_make_directory(directory, 0755);
    if (result == 0)
        result = file_replace(path, text, strlen(text), 0644);
    if (result < 0)
        return error_errno(error, result, "cannot write %s", path);
    if (!reload_systemd())
        return error_set(error, -EIO, "wrote %s, but 'systemctl daemon-reload' failed", path);
    return 0;
}

/* Adds the option that names the file, if there is anything to put in it. */
static int write_relay(const struct relay_config *relay, const char *drop_in,
                       struct strings *arguments, struct error *error)
{
    AUTO_FREE char *directory = xasprintf("%.*s", (int)(strrchr(drop_in, '/') - drop_in), drop_in);
    AUTO_FREE char *path = xasprintf("%s/" RELAY_FILE, directory);
    AUTO_JSON json_t *json =
        fields_write(sandbox_config_fields, &(struct sandbox_config){.relay = *relay});
    AUTO_FREE char *text = json_dumps(json, JSON_INDENT(2));

    if (!relay->ca_cert && !relay->upstream_ca && !relay->sign_key && !relay->proxy &&
        !relay->no_proxy) {
        unlink(path);
        return 0;
    }

    const int result =
        file_make_directory(directory, 0755) ?: file_replace(path, text, strlen(text), 0600);
    if (result < 0)
        return error_errno(error, result, "cannot write %s", path);
    strings_addf(arguments, "--" UNIT_RELAY_OPTION "=%s", path);
    return 0;
}

int unit_read_relay(const char *path, struct relay_config *relay, struct error *error)
{
    CLEANUP(sandbox_config_clear) struct sandbox_config config = {0};
    AUTO_JSON json_t *json = json_load_file(path, 0, NULL);

    if (!json || fields_read(sandbox_config_fields, json, &config, error) < 0)
        return error_set(error, -EINVAL,
                         "cannot read %s: run 'egressctl attach --unit --persist' again", path);
    config.relay = TAKE(*relay, config.relay);
    return 0;
}

int unit_persist(const struct sandbox_config *config, const struct strings *arguments, char **path,
                 struct error *error)
{
    CLEANUP(strings_clear) struct strings all = strings_copy(arguments);

    *path = xasprintf(DROP_IN, "/etc", unit_of_workload(config->workload));
    return write_relay(&config->relay, *path, &all, error)
               ?: write_drop_in(
                      *path,
                      "# Written by 'egressctl attach --unit --persist'. To undo it, remove this file and any\n"
                      "# " RELAY_FILE " beside it, and run 'systemctl daemon-reload'.\n",
                      &all, error);
}

int unit_hold(const char *service, struct error *error)
{
    AUTO_FREE char *path = xasprintf(DROP_IN, "/run", service);
    char option[] = "--resume";

    return write_drop_in(path,
                         "# Written by 'egressctl attach --unit'. 'egressctl detach' removes it.\n",
                         &(struct strings){(char *[]){option}, 1}, error);
}

void unit_release(const char *workload)
{
    const char *service = unit_of_workload(workload);
    AUTO_FREE char *path = service ? xasprintf(DROP_IN, "/run", service) : NULL;

    if (!path || strchr(service, '/') || unlink(path) < 0)
        return;
    *strrchr(path, '/') = '\0';
    rmdir(path);
    reload_systemd();
}
