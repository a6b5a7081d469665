#include "api/direct_notes.h"

#include <fcntl.h>

#include "api/author.h"
#include "base/alloc.h"
#include "base/fields.h"
#include "base/file.h"
#include "base/paths.h"
#include "events/text.h"

#define MAX_BYTES (1 << 20)

static const struct field actor_fields[] = {
    FIELD("uid", field_count, struct actor, uid),
    FIELD("pid", field_count, struct actor, pid),
    FIELD("sudo_user", field_text, struct actor, sudo_user),
    FIELD("kubernetes_user", field_text, struct actor, kubernetes_user),
    FIELD("name", field_text, struct actor, name),
    FIELD("note", field_text, struct actor, note),
    {0},
};

static char *place_of(const char *sandbox_id)
{
    return xasprintf("%s/direct-%s.jsonl", paths_get()->runtime, sandbox_id);
}

/* Each line is an object whose one key is the rule, or empty for a lockdown. */
void direct_notes_add(const char *sandbox_id, const char *rule)
{
    char *sudo_user = getenv("SUDO_USER");
    const struct actor by = {.uid = getuid(),
                             .pid = (uint32_t)getpid(),
                             .sudo_user = sudo_user && text_is_utf8(sudo_user) ? sudo_user : NULL,
                             .kubernetes_user = (char *)author_of_process()->kubernetes_user,
                             .name = (char *)author_of_process()->name,
                             .note = (char *)author_of_process()->note};
    AUTO_JSON json_t *note = json_pack("{s:o}", rule ?: "", fields_write(actor_fields, &by));
    AUTO_FREE char *text = json_dumps(note, JSON_COMPACT);
    AUTO_FREE char *line = xasprintf("\n%s", text ?: "");
    AUTO_FREE char *place = place_of(sandbox_id);
    AUTO_CLOSE const int fd =
        open(place, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);

    if (fd >= 0)
        file_write_all(fd, line, strlen(line));
}

json_t *direct_notes_take(const char *sandbox_id)
{
    AUTO_FREE char *place = place_of(sandbox_id);
    AUTO_FREE char *text = NULL;
    json_t *notes = json_object();

    file_read_at(AT_FDCWD, place, MAX_BYTES, &text, NULL);
    unlink(place);
    for (char *rest = text; rest;)
        json_object_update_new(notes, json_loads(strsep(&rest, "\n"), 0, NULL));
    return notes;
}

struct actor direct_notes_actor(const json_t *notes, const char *rule, const struct actor *last)
{
    const json_t *note = json_object_get(notes, rule ?: "");
    struct actor by = {.uid = last->uid, .pid = last->pid};

    if (note)
        fields_read(actor_fields, note, &by, &(struct error){0});
    by.user = by.uid == 0 ? xstrdup("root") : NULL;
    return by;
}
