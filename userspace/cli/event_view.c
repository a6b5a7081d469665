#include "cli/event_view.h"

#include "cli/command.h"
#include "cli/output.h"
#include "events/describe.h"
#include "events/summary.h"
#include "events/text.h"

#define RED "\033[31m"
#define YELLOW "\033[33m"
#define PLAIN "\033[0m"

bool event_view_wants_colour(void)
{
    const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");

    return isatty(STDOUT_FILENO) && !(refusal && *refusal) &&
           !(terminal && strcmp(terminal, "dumb") == 0);
}

static const char *colour_of(const json_t *event)
{
    if (json_has_text(event, "verdict", "deny") || json_has_text(event, "type", "lost"))
        return RED;
    return json_text(event, "verdict") && !json_has_text(event, "verdict", "allow") ? YELLOW : "";
}

void event_view_print(const json_t *event, const char *egressctl, bool in_colour)
{
    AUTO_FREE char *sandbox = output_title(event, "sandbox");
    AUTO_FREE char *time = text_escape(json_text(event, "time"));
    AUTO_FREE char *description = describe_event_with(event, egressctl);
    const char *colour = in_colour ? colour_of(event) : "";

    printf("%.19sZ %s%s%s%s%s\n", time, sandbox, *sandbox ? ": " : "", colour, description,
           *colour ? PLAIN : "");
}

int event_view_print_summary(json_t *groups, bool as_json)
{
    AUTO_JSON json_t *rows = summary_rows(groups);
    if (as_json)
        return output_json(rows);

    AUTO_JSON json_t *table = json_pack("[[ssssss]]", "COUNT", "SANDBOX", "VERDICT", "DESTINATION",
                                        "REASON", "RULE THAT WOULD ALLOW IT");
    const json_t *row;
    size_t index;

    json_array_foreach(rows, index, row) {
        AUTO_FREE char *title = output_title(row, "sandbox");

        json_array_append_new(
            table, json_pack("[Isssss]", json_number_at(row, "count"),
                             *title ? title : "-", json_text(row, "verdict") ?: "-",
                             json_text(row, "destination") ?: "-",
                             json_text(row, "incidental") ?: json_text(row, "reason") ?: "-",
                             json_text(row, "allow") ?: json_text(row, "remedy") ?: "-"));
    }
    output_table(table, "");
    return EXIT_DONE;
}
