#include "platform/docker/restarts.h"

#include <glob.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/process.h"
#include "platform/docker/api.h"
#include "sandbox/controls/grants.h"

static char *stored_path(const char *id)
{
    return xasprintf("%s/docker/%s.json", paths_get()->runtime, id);
}

static void store(const char *id, const json_t *entry)
{
    AUTO_FREE char *directory = xasprintf("%s/docker", paths_get()->runtime);
    AUTO_FREE char *path = stored_path(id);
    AUTO_FREE char *text = json_dumps(entry, JSON_COMPACT);
    int result = text ? file_make_directory(directory, 0700) : -ENOMEM;

    if (result == 0)
        result = file_replace(path, text, strlen(text), 0600);
    if (result < 0)
        log_message("cannot write %s, which the next daemon needs if the container stops first: %s",
                    path, strerror(-result));
}

json_t *docker_restarts_load(void)
{
    AUTO_FREE char *pattern = stored_path("*");
    json_t *kept = json_object();
    glob_t paths = {0};

    if (glob(pattern, 0, NULL, &paths) != 0)
        return kept;
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        AUTO_JSON json_t *entry = json_load_file(paths.gl_pathv[i], 0, NULL);
        const json_t *spec = json_object_get(entry, "spec");

        if (docker_is_id(json_text(spec, "container")) && json_text(spec, "docker_socket") &&
            json_text(spec, "name") && json_text(entry, "policy"))
            json_object_set(kept, json_text(spec, "container"), entry);
        else
            log_message("%s is damaged: attach that container again", paths.gl_pathv[i]);
    }
    globfree(&paths);
    return kept;
}

void docker_restarts_keep(json_t *kept, const struct sandbox *sandbox)
{
    AUTO_FREE char *packed = policy_pack(sandbox->ruleset->policy);
    json_t *entry =
        json_pack("{s:o, s:s}", "spec", json_copy(sandbox->spec.json), "policy", packed);

    store(sandbox->spec.container, entry);
    json_object_set_new(kept, sandbox->spec.container, entry);
}

void docker_restarts_forget(json_t *kept, const char *id)
{
    AUTO_FREE char *path = stored_path(id);

    if (json_object_del(kept, id) == 0)
        unlink(path);
}

static struct sandbox *find_sandbox(const struct sandboxes *all, const char *id)
{
    for (struct sandbox *sandbox = all->list; sandbox; sandbox = sandbox->next)
        if (json_has_text(sandbox->spec.json, "container", id))
            return sandbox;
    return NULL;
}

/* Takes over `details`. */
static void log_gap(const struct sandboxes *all, const json_t *spec, const char *sandbox_id,
                    json_t *details)
{
    AUTO_JSON json_t *owned = details;
    const struct record record = {
        .type = RECORD_GAP,
        .sandbox = json_text(spec, "name"),
        .sandbox_id = sandbox_id,
        .labels = json_object_get(spec, "labels"),
        .container = json_text(spec, "container"),
        .details = owned,
    };

    eventlog_append(all->log, &record);
    eventlog_flush(all->log);
}

static int enforce_again(const json_t *entry, struct sandboxes *all, const json_t *details,
                         struct error *error)
{
    AUTO_JSON json_t *spec = json_copy(json_object_get(entry, "spec"));
    AUTO_JSON json_t *summary = NULL;
    const uint64_t ticks = process_start_time(docker_running_pid(details));
    const uint64_t born_ms = ticks * 1000 / (uint64_t)sysconf(_SC_CLK_TCK);

    if (!ticks)
        return error_set(error, -ESRCH, "its process has ended");

    /* Another sandbox may have taken the name meanwhile, and enforcement matters more. */
    if (sandboxes_find(all, json_text(spec, "name")))
        json_object_del(spec, "name");

    /* The lease keeps its end, and the requests ended with the sandbox that raised them. */
    json_object_del(spec, "for");
    json_object_del(spec, "requests");

    AUTO_FREE char *packed = grants_pack(json_text(entry, "policy"), spec);
    int result = docker_locate(details, spec, error);
    if (result == 0)
        result = sandbox_attach(all, spec, packed, NULL, &summary, error);
    if (result < 0)
        return result;
    json_object_set(spec, "name", json_object_get(summary, "name"));
    log_gap(all, spec, json_text(summary, "id"),
            json_pack("{s:b, s:s, s:I}", "enforced", true, "started", docker_start_time(details),
                      "gap_ms", (json_int_t)(clock_ns(CLOCK_BOOTTIME) / NS_PER_MS - born_ms)));
    return 0;
}

int docker_restarts_check(json_t *kept, struct sandboxes *all, const char *id,
                          const json_t *details)
{
    /* A reference of its own, since a new sandbox replaces it in `kept`. */
    AUTO_JSON json_t *entry = json_incref(json_object_get(kept, id));
    json_t *spec = json_object_get(entry, "spec");
    struct error error = {"it stopped again before it could be enforced"};

    if (!entry)
        return 0;
    if (!details) {
        docker_restarts_forget(kept, id);
        return 0;
    }
    sandboxes_poll(all);
    if (find_sandbox(all, id))
        return 0;

    /* The run that `docker_started` names has been enforced, or reported. */
    const bool is_news = !json_has_text(spec, "docker_started", docker_start_time(details));
    const bool is_running = docker_running_pid(details) > 0;
    const int result = is_running ? enforce_again(entry, all, details, &error) : 0;

    if (is_news && (!is_running || result < 0)) {
        log_gap(all, spec, NULL,
                json_pack("{s:b, s:s, s:s*}", "enforced", false, "started",
                          docker_start_time(details), "why", error.text));
        json_object_set_new(spec, "docker_started", json_string(docker_start_time(details)));
        store(id, entry);
    }
    return result;
}
