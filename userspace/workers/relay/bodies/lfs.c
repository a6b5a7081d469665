/* A call of Git LFS's batch API, which asks where to download or upload some objects. */
#include "workers/relay/bodies/git_packet.h"
#include "workers/relay/bodies/json_body.h"

#define TYPE "application/vnd.git-lfs+json"
#define NAME_MAX_LENGTH 4096
#define TRANSFERS_MAX 16

static bool is_name(const json_t *value)
{
    return json_is_string(value) && json_string_length(value) <= NAME_MAX_LENGTH;
}

static bool is_absent(const json_t *value)
{
    return !value || json_is_null(value);
}

static bool is_ref(json_t *ref)
{
    json_t *name = NULL;

    return json_unpack(ref, "{s?o!}", "name", &name) == 0 && (is_absent(name) || is_name(name));
}

static bool is_object(json_t *object)
{
    struct git_text id;
    json_int_t size;

    return json_unpack(object, "{s:s%, s:I!}", "oid", &id.at, &id.size, "size", &size) == 0 &&
           git_text_is_id(id);
}

static bool are_objects(const json_t *objects)
{
    for (size_t i = 0; i < json_array_size(objects); i++)
        if (!is_object(json_array_get(objects, i)))
            return false;
    return json_is_array(objects);
}

static bool are_transfers(const json_t *transfers)
{
    for (size_t i = 0; i < json_array_size(transfers); i++)
        if (!is_name(json_array_get(transfers, i)))
            return false;
    return json_is_array(transfers) && json_array_size(transfers) <= TRANSFERS_MAX;
}

/* No other member may be there: Go's servers would take `Operation` for `operation`. */
static bool is_batch(json_t *batch)
{
    json_t *objects, *transfers = NULL, *ref = NULL, *hash = NULL;
    const char *operation;

    return json_unpack(batch, "{s:s, s:o, s?o, s?o, s?o!}", "operation", &operation, "objects",
                       &objects, "transfers", &transfers, "ref", &ref, "hash_algo", &hash) == 0 &&
           (strcmp(operation, "download") == 0 || strcmp(operation, "upload") == 0) &&
           are_objects(objects) && (is_absent(transfers) || are_transfers(transfers)) &&
           (is_absent(ref) || is_ref(ref)) && (is_absent(hash) || is_name(hash));
}

static enum body_progress read_batch(const struct body *body, struct request_content *content)
{
    const char *fault = git_request_fault(body, json_body_has_type(body, TYPE));
    AUTO_JSON json_t *batch = fault ? NULL : json_body_load(body, JSON_REJECT_DUPLICATES, &fault);

    if (!batch || !is_batch(batch)) {
        content->fault = fault ?: "its body is not a batch call of Git LFS";
        return BODY_UNREADABLE;
    }
    content->is_lfs_upload = json_has_text(batch, "operation", "upload");
    return BODY_READ;
}

/* json_refusal() words its refusals, with those of the other calls of Git LFS. */
const struct body_reader lfs_batch_reader = {
    .limit = 1 << 20,
    .over_limit = "the batch call is over 1 MB",
    .read = read_batch,
};
