#include "api/errors.h"

#include "events/text.h"

/* The first row of a name gives its errno. The last row is for all the rest. */
static const struct api_error {
    int code;
    int status;
    const char *name;
} errors[] = {
    {EINVAL, 400, "invalid"},         {ENOTSUP, 400, "invalid"},
    {EBADMSG, 400, "invalid-policy"}, {EACCES, 403, "unauthorized"},
    {EPERM, 403, "forbidden"},        {ENOENT, 404, "not-found"},
    {ENODEV, 404, "not-found"},       {EBADRQC, 405, "bad-method"},
    {EEXIST, 409, "conflict"},        {EBUSY, 409, "busy"},
    {E2BIG, 413, "too-large"},        {EAGAIN, 503, "unavailable"},
    {ETIMEDOUT, 503, "unavailable"},  {ENOSPC, 507, "no-resources"},
    {ENOMEM, 507, "no-resources"},    {EMFILE, 507, "no-resources"},
    {EDQUOT, 507, "no-resources"},    {EIO, 500, "failed"},
};

#define LAST (&errors[ARRAY_SIZE(errors) - 1])

static const struct api_error *find(int code)
{
    const struct api_error *row = errors;

    while (row < LAST && row->code != -code)
        row++;
    return row;
}

json_t *api_error_to_json(int code, const struct error *error)
{
    return json_pack("{s:{s:s, s:o}}", "error", "code", find(code)->name, "message",
                     text_to_json(error->text));
}

int api_error_status(int code)
{
    return find(code)->status;
}

int api_error_from_json(const json_t *reply, struct error *error)
{
    const json_t *failure = json_object_get(reply, "error");
    const struct api_error *row = errors;

    while (row < LAST && !json_has_text(failure, "code", row->name))
        row++;
    return error_set(error, -row->code, "%s",
                     json_text(failure, "message") ?: "the daemon refused the request");
}
