#include "policy/diagnostic.h"

#include <string.h>

#include "base/alloc.h"
#include "policy/text.h"

/* How much of a long line is shown on each side of the fault, in bytes. */
#define CONTEXT_SIZE 100

static bool is_continuation(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

static char *excerpt(const struct location *location, size_t *offset)
{
    const char *at = location->at;
    const char *start = at - location->text > CONTEXT_SIZE ? at - CONTEXT_SIZE : location->text;
    const char *end = at + strnlen(at, CONTEXT_SIZE);

    while (start > location->text && start < at && is_continuation(*start))
        start++;
    while (end > at && is_continuation(*end))
        end--;

    AUTO_FREE char *before = policy_text_escape(start, (size_t)(at - start));
    AUTO_FREE char *rest = policy_text_escape(at, (size_t)(end - at));
    const char *cut = start > location->text ? "..." : "";

    *offset = strlen(cut) + policy_text_width(before, strlen(before));
    return xasprintf("%s%s%s%s", cut, before, rest, *end ? "..." : "");
}

void diagnostic_error(const struct policy_reporter *reporter, const struct location *location,
                      const char *message)
{
    AUTO_FREE char *escaped = policy_text_escape(message, strlen(message));
    AUTO_FREE char *text = NULL;
    struct policy_diagnostic diagnostic = {.file = location->file, .message = escaped};

    if (location->line) {
        text = excerpt(location, &diagnostic.text_offset);
        diagnostic.text = text;
        diagnostic.line = location->line;
        diagnostic.column =
            policy_text_width(location->text, (size_t)(location->at - location->text)) + 1;
    }
    reporter->report(&diagnostic, reporter->context);
}

void policy_print_diagnostic(const struct policy_diagnostic *diagnostic, void *stream)
{
    const char *severity = diagnostic->is_warning ? "warning" : "error";

    if (!diagnostic->line)
        fprintf(stream, "%s: %s: %s\n", diagnostic->file, severity, diagnostic->message);
    else if (diagnostic->is_warning)
        fprintf(stream, "%s:%zu:%zu: %s: %s\n    %s\n", diagnostic->file, diagnostic->line,
                diagnostic->column, severity, diagnostic->message, diagnostic->text);
    else
        fprintf(stream, "%s:%zu:%zu: %s: %s\n    %s\n    %*s^\n", diagnostic->file,
                diagnostic->line, diagnostic->column, severity, diagnostic->message,
                diagnostic->text, (int)diagnostic->text_offset, "");
}

void policy_keep_first_fault(const struct policy_diagnostic *fault, void *context)
{
    struct error *error = context;

    if (fault->is_warning || *error->text)
        return;
    if (fault->line)
        error_set(error, 0, "%s:%zu:%zu: %s", fault->file, fault->line, fault->column,
                  fault->message);
    else
        error_set(error, 0, "the policy %s: %s", fault->file, fault->message);
}
