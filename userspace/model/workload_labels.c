#include "model/workload_labels.h"

#include <stdint.h>

#include "base/alloc.h"

struct candidate {
    const char *key, *value;
    size_t bytes;
    bool is_preferred;
};

static bool is_preferred(const char *key)
{
    return strncmp(key, "egressctl", strlen("egressctl")) == 0 ||
           strcmp(key, "com.docker.compose.project") == 0 ||
           strcmp(key, "com.docker.compose.service") == 0;
}

static int by_key(const void *left, const void *right)
{
    return strcmp(((const struct candidate *)left)->key, ((const struct candidate *)right)->key);
}

static int by_worth(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;

    if (a->is_preferred != b->is_preferred)
        return a->is_preferred ? -1 : 1;
    if (a->bytes != b->bytes)
        return a->bytes < b->bytes ? -1 : 1;
    return by_key(a, b);
}

struct labels workload_labels_fit(const json_t *object)
{
    AUTO_FREE struct candidate *all = xcalloc(json_object_size(object) + 1, sizeof(*all));
    size_t count = 0, kept = 0, bytes = 0;
    unsigned long omitted = 0;
    struct labels labels = {0};
    const char *key;
    json_t *json;

    json_object_foreach((json_t *)object, key, json) {
        const char *value = json_string_value(json);
        const size_t size = strlen(key) + json_string_length(json);

        /* Labels that have been fitted once come out the same again. */
        if (value && strcmp(key, WORKLOAD_LABELS_OMITTED) == 0)
            omitted += strtoul(value, NULL, 10) % UINT32_MAX;
        else if (!*key || !value || strlen(value) != json_string_length(json) ||
                 size > WORKLOAD_LABEL_MAX_BYTES)
            omitted++;
        else
            all[count++] = (struct candidate){key, value, size, is_preferred(key)};
    }
    qsort(all, count, sizeof(*all), by_worth);
    while (kept < count && kept < FIELDS_MAX_LABELS &&
           bytes + all[kept].bytes <= WORKLOAD_LABELS_MAX_BYTES)
        bytes += all[kept++].bytes;
    omitted += count - kept;

    qsort(all, kept, sizeof(*all), by_key);
    for (size_t i = 0; i < kept; i++)
        labels_set(&labels, all[i].key, all[i].value);
    if (omitted) {
        AUTO_FREE char *number = xasprintf("%lu", omitted);

        labels_set(&labels, WORKLOAD_LABELS_OMITTED, number);
    }
    return labels;
}

static int read_fitted(const json_t *json, void *member, struct error *error)
{
    (void)error;
    *(struct labels *)member = workload_labels_fit(json);
    return json_is_object(json) ? 0 : -EINVAL;
}

static json_t *write_fitted(const void *member)
{
    return field_labels.write(member);
}

static void own_fitted(void *member)
{
    field_labels.own(member);
}

static void clear_fitted(void *member)
{
    labels_clear(member);
}

const struct field_type field_workload_labels = {"an object of strings", read_fitted, write_fitted,
                                                 own_fitted, clear_fitted};
