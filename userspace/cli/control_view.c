#include "cli/control_view.h"

#include "base/error.h"
#include "cli/output.h"
#include "events/describe.h"
#include "events/text.h"

static void print_expiry(const json_t *result)
{
    const long long seconds = json_number_at(result, "expires_in");

    if (json_object_get(result, "expires_in"))
        printf(" for %lld second%s", seconds, output_plural(seconds));
    putchar('\n');
}

void control_view_lock(const json_t *sandbox)
{
    AUTO_FREE char *title = output_title(sandbox, "name");

    printf("%s: %s%s\n", title,
           json_is_true(json_object_get(sandbox, "locked")) ? "locked down" : "unlocked",
           json_is_true(json_object_get(sandbox, "changed")) ? "" : " already");
}

void control_view_grant(const json_t *result)
{
    printf("%s: granted %s", json_text(result, "name"), json_text(result, "rule"));
    print_expiry(result);
}

void control_view_answer(const json_t *result)
{
    const bool is_approved = json_is_true(json_object_get(result, "approved"));
    const char *rule = json_text(result, "rule");

    printf("%s: %s ", json_text(result, "sandbox"), is_approved ? "approved" : "rejected");
    if (json_text(result, "url")) {
        AUTO_FREE char *request = describe_destination(result);

        printf("%s%s", request, *rule ? ", and granted " : is_approved ? ", once" : "");
    }
    fputs(rule, stdout);
    print_expiry(result);
    if (json_text(result, "file")) {
        AUTO_FREE char *file = text_escape(json_text(result, "file"));

        printf(json_is_true(json_object_get(result, "saved")) ? "saved in %s\n"
                                                              : "%s has that rule already\n",
               file);
    }
}

void control_view_warnings(const json_t *replies)
{
    const json_t *reply;
    size_t index;

    json_array_foreach(replies, index, reply) {
        AUTO_FREE char *warning = text_escape(json_text(reply, "warning"));

        if (*warning)
            log_message("warning: %s: %s", json_text(reply, "name") ?: json_text(reply, "sandbox"),
                        warning);
    }
}
