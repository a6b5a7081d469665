/* A path's note has a member for each branch or tool, as a rule spells it. */
#include "cli/learn/verbs.h"

#include "base/alloc.h"
#include "cli/learn/paths.h"
#include "policy/git_path.h"
#include "policy/grant.h"
#include "policy/verbs.h"
#include "policy/verbs_names.h"

/* No name is spelled like these. */
#define ANY_REF ""      /* something was pushed that no `branch` admits */
#define UNKNOWN_REF "?" /* a push told of no refs: its body was not read, or it was git's probe */

/* A list cannot be empty. */
#define NO_NAME "none"

#define NAMES_WIDTH 60

const char *learn_verb_of(const json_t *event)
{
    const unsigned verb = verbs_classes(json_text(event, "verb") ?: "");

    if (verb == VERB_FETCH || verb == VERB_PUSH || verb == VERB_QUERY || verb == VERB_CALL)
        return verbs_class_name(verb);
    return NULL;
}

static void note_name(json_t *note, const char *name)
{
    AUTO_FREE char *spelled = verbs_names_escape(name ?: ANY_REF);

    json_object_set_new(note, spelled, json_true());
}

void learn_note_verb(json_t *paths, const json_t *event, const char *path)
{
    const unsigned verb = verbs_classes(learn_verb_of(event));
    const struct git_path git = git_path_parse(path, strlen(path));
    const size_t length = verb & VERBS_GIT && git.endpoint ? git.repository_length : strlen(path);
    AUTO_FREE char *place = xasprintf("%.*s", (int)(length ?: 1), path);
    const json_t *ref;
    size_t i;

    if (!json_object_get(paths, place))
        json_object_set_new(paths, place, json_object());

    json_t *note = json_object_get(paths, place);

    if (verb == VERB_CALL && *(json_text(event, "tool") ?: ""))
        note_name(note, json_text(event, "tool"));
    if (verb == VERB_PUSH && git.endpoint == GIT_RECEIVE_PACK &&
        !json_array_size(json_object_get(event, "refs")))
        json_object_set_new(note, UNKNOWN_REF, json_true());
    json_array_foreach(verb == VERB_PUSH ? json_object_get(event, "refs") : NULL, i, ref)
        note_name(note, verbs_names_branch(json_string_value(ref) ?: ""));
}

bool learn_subtract_verb(json_t *note, const json_t *other)
{
    const char *name;
    json_t *unused;

    if (json_object_get(other, ANY_REF))
        return false;
    json_object_foreach((json_t *)other, name, unused)
        json_object_del(note, name);
    return json_object_size(note) > 0;
}

/* In lists that are short enough to read. */
static void add_lists(const char *url, const char *keyword, json_t *note, struct strings *urls)
{
    size_t width = 0;
    const char *name;
    json_t *unused;

    json_object_foreach(note, name, unused) {
        if (width && (width += strlen(name) + 1) <= NAMES_WIDTH) {
            char **last = &urls->items[urls->count - 1];

            free(TAKE(*last, xasprintf("%s,%s", *last, name)));
        } else {
            strings_addf(urls, "%s %s %s", url, keyword, name);
            width = strlen(name);
        }
    }
}

static bool is_rule(const char *verb, const char *url)
{
    AUTO_FREE char *text = xasprintf("%s %s", verb, url);
    AUTO_FREE char *normal = NULL;

    return grant_normalize(text, &normal, &(struct error){0}) == 0;
}

size_t learn_verb_urls(const json_t *group, struct strings *urls)
{
    const char *verb = json_text(group, "verb"), *path;
    const unsigned classes = verbs_classes(verb);
    const char *keyword = classes == VERB_CALL ? "tool" : "branch";
    size_t missed = 0;
    json_t *note;

    json_object_foreach(json_object_get(group, "paths"), path, note) {
        AUTO_FREE char *escaped = learn_escape_path(path);
        AUTO_FREE char *url = xasprintf("%s%s", json_text(group, "origin"), escaped);
        const bool is_unknown = json_object_del(note, UNKNOWN_REF) == 0 && !json_object_size(note);

        if (!is_rule(verb, url))
            missed++;
        else if (!(classes & (VERB_PUSH | VERB_CALL)) || is_unknown ||
                 json_object_get(note, ANY_REF))
            strings_add(urls, url);
        else if (json_object_size(note))
            add_lists(url, keyword, note, urls);
        else
            strings_addf(urls, "%s %s " NO_NAME, url, keyword);
    }
    return missed;
}
