#include "platform/oci/facts.h"

#include "base/alloc.h"
#include "model/workload_labels.h"

/* Engines set no limit, and each event has the name. */
#define MAX_NAME_LENGTH 255
#define MAX_LIST_BYTES (64 << 10)
#define COMPOSE "com.docker.compose."

void container_facts_clear(struct container_facts *facts)
{
    free(facts->name);
    free(facts->directory);
    json_decref(facts->labels);
    json_decref(facts->environment);
    json_decref(facts->image);
    json_decref(facts->command);
    *facts = (struct container_facts){0};
}

/* The last entry counts. */
static const char *find_variable(const json_t *environment, const char *name)
{
    const size_t length = strlen(name);
    const char *found = NULL;
    const json_t *entry;
    size_t index;

    json_array_foreach(environment, index, entry) {
        const char *text = json_string_value(entry) ?: "";

        if (strncmp(text, name, length) == 0 && text[length] == '=')
            found = text + length + 1;
    }
    return found;
}

bool container_facts_need_image(const struct container_facts *facts)
{
    return json_object_size(facts->labels) || find_variable(facts->environment, POLICY_VARIABLE);
}

bool container_label_is_ours(const char *key)
{
    return strncasecmp(key, "egressctl.", strlen("egressctl.")) == 0 ||
           strncasecmp(key, "egressctl/", strlen("egressctl/")) == 0;
}

int container_facts_do_without_image(struct container_facts *facts, const char *image,
                                     struct error *error)
{
    const char *picked = find_variable(facts->environment, POLICY_VARIABLE);
    const char *choice = picked && *picked ? POLICY_VARIABLE : NULL, *key;
    json_t *value;

    json_object_foreach(facts->labels, key, value)
        if (container_label_is_ours(key))
            choice = key;
    facts->is_image_unknown = true;
    return choice
               ? error_set(
                     error, -EINVAL,
                     "cannot find the image %.19s, so it is not known who set %.80s; create the container again",
                     image, choice)
               : 0;
}

/* Go merges the objects of a key that comes twice, where Jansson would keep the last. */
json_t *container_facts_load(const char *path)
{
    return json_load_file(path, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL,
                          NULL);
}

struct in_image {
    bool has_key, has_value;
};

typedef void part_search(const json_t *part, const char *key, const char *value,
                         struct in_image *found);

static void search_labels(const json_t *part, const char *key, const char *value,
                          struct in_image *found)
{
    const json_t *label = json_object_get(part, key);

    found->has_key |= label != NULL;
    found->has_value |= label && strcmp(json_string_value(label) ?: "", value) == 0;
}

/* Podman skips spaces before a name, and takes NAME and PREFIX* from its own environment. */
static void search_variables(const json_t *part, const char *name, const char *value,
                             struct in_image *found)
{
    const json_t *entry;
    size_t index;

    json_array_foreach(part, index, entry) {
        const char *text = json_string_value(entry) ?: "";

        text += strspn(text, " \t");

        const size_t length = strcspn(text, "=");
        const bool is_pattern = length && !text[length] && text[length - 1] == '*';

        if (is_pattern ? strncmp(text, name, length - 1) != 0
                       : length != strlen(name) || strncmp(text, name, length) != 0)
            continue;
        found->has_key = true;
        found->has_value |= !text[length] || strcmp(text + length + 1, value) == 0;
    }
}

/* Go takes "config" and "Labels" in any case, so this looks in everything at their depth. */
static struct in_image search_image(const json_t *image, part_search *search, const char *key,
                                    const char *value)
{
    struct in_image found = {0};
    const char *outer, *inner;
    json_t *section, *part;

    json_object_foreach((json_t *)image, outer, section)
        json_object_foreach(section, inner, part)
            search(part, key, value, &found);
    return found;
}

static bool may_set_unseen(const char *word)
{
    return strstr(word, "--label-file") || strstr(word, "--env-") ||
           (*word && word[strlen(word) - 1] == '*');
}

/* For a setting that the image has too. `options` are the short and the long one that give it. */
static enum setter ask_command(const json_t *command, const char *const options[2], const char *key,
                               const char *value)
{
    AUTO_FREE char *pair = xasprintf("%s=%s", key, value);
    AUTO_FREE char *joined = xasprintf("%s=%s", options[1], pair);
    bool is_creation = false, is_unclear = false;
    const char *previous = "";
    const json_t *item;
    size_t index;

    json_array_foreach(command, index, item) {
        const char *word = json_string_value(item) ?: "";
        const bool is_value =
            strcmp(previous, options[0]) == 0 || strcmp(previous, options[1]) == 0;

        if (strcmp(word, is_value ? pair : joined) == 0)
            return SET_BY_OPERATOR;
        is_creation |= strcmp(word, "run") == 0 || strcmp(word, "create") == 0;
        is_unclear |= strstr(word, key) || may_set_unseen(word);
        previous = word;
    }
    return is_creation && !is_unclear ? SET_BY_IMAGE : SET_BY_EITHER;
}

static struct setting attribute(const struct container_facts *facts, part_search *search,
                                const char *const options[2], const char *key, const char *value)
{
    if (!value)
        return (struct setting){0};

    const struct in_image found = search_image(facts->image, search, key, value);

    return (struct setting){value,
                            found.has_value || facts->is_image_unknown
                                ? ask_command(facts->command, options, key, value)
                                : SET_BY_OPERATOR,
                            found.has_key};
}

struct setting container_facts_label(const struct container_facts *facts, const char *key)
{
    return attribute(facts, search_labels, (const char *[]){"-l", "--label"}, key,
                     json_text(facts->labels, key));
}

struct setting container_facts_variable(const struct container_facts *facts, const char *name)
{
    const char *value = find_variable(facts->environment, name);

    if (value && facts->may_be_build_step)
        return (struct setting){.value = value, .by = SET_BY_EITHER};
    return attribute(facts, search_variables, (const char *[]){"-e", "--env"}, name, value);
}

/* Compose labels the images that it builds with their project, and each container as well. */
static bool is_set_by_compose(const struct container_facts *facts, const char *key)
{
    return (strcmp(key, COMPOSE "project") == 0 || strcmp(key, COMPOSE "service") == 0) &&
           (container_facts_label(facts, COMPOSE "config-hash").by == SET_BY_OPERATOR ||
            container_facts_label(facts, COMPOSE "image").by == SET_BY_OPERATOR);
}

/* In the form of a config's `omitted_labels`, which has no room for a comma in one. */
static char *list_omitted(json_t *labels, const struct labels *kept)
{
    char *list = NULL;
    const char *key;
    json_t *json;

    json_object_foreach(labels, key, json) {
        const char *value = json_string_value(json);

        if (value && !labels_get(kept, key) && !strpbrk(key, ",=") && !strchr(value, ',') &&
            strlen(key) + strlen(value) <= WORKLOAD_LABEL_MAX_BYTES &&
            strlen(list ?: "") < MAX_LIST_BYTES)
            free(TAKE(list, xasprintf("%s%s=%s,", list ?: ",", key, value)));
    }
    return list;
}

/* An image can have any number, so none may be left out. A comma only makes more of them match. */
static char *list_shared(json_t *labels)
{
    AUTO_FREE char *list = NULL;
    const char *key;
    json_t *json;

    json_object_foreach(labels, key, json) {
        const char *value = json_string_value(json) ?: "";

        if (strlen(list ?: "") >= MAX_LIST_BYTES)
            return xstrdup(ANY_LABEL);
        if (strlen(key) + strlen(value) <= WORKLOAD_LABEL_MAX_BYTES)
            free(TAKE(list, xasprintf("%s%s=%s,", list ?: ",", key, value)));
    }
    return TAKE_PTR(list);
}

struct api_relabel container_facts_identity(const struct container_facts *facts)
{
    AUTO_JSON json_t *own = json_object();
    AUTO_JSON json_t *shared = json_object();
    const char *key;
    json_t *value;

    json_object_foreach(facts->labels, key, value) {
        const enum setter by = container_facts_label(facts, key).by;

        if (by == SET_BY_OPERATOR || is_set_by_compose(facts, key))
            json_object_set(own, key, value);
        else if (by == SET_BY_EITHER)
            json_object_set(shared, key, value);
    }

    const struct labels kept = workload_labels_fit(own);

    return (struct api_relabel){
        .container_name = facts->name ? xasprintf("%.*s", MAX_NAME_LENGTH, facts->name) : NULL,
        .workload_labels = kept,
        .omitted_labels = list_omitted(own, &kept),
        .image_labels = list_shared(shared),
    };
}

void container_identity_clear(struct api_relabel *identity)
{
    fields_clear(api_relabel_fields, identity);
}

void container_facts_label_config(const struct container_facts *facts,
                                  struct sandbox_config *config)
{
    const struct api_relabel identity = container_facts_identity(facts);

    config->container_name = identity.container_name;
    config->workload_labels = identity.workload_labels;
    config->omitted_labels = identity.omitted_labels;
    config->image_labels = identity.image_labels;
}
