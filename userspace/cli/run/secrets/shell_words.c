#include "cli/run/secrets/shell_words.h"

#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/environment.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

static char *expand(const char *text, const struct strings *environment)
{
    if (strncmp(text, "~/", 2) == 0)
        return xasprintf("%s%s", environment_get(environment, "HOME") ?: "~", text + 1);
    if (*text != '$')
        return xstrdup(text);

    const bool has_braces = text[1] == '{';
    const char *start = text + 1 + has_braces, *end = start + strspn(start, NAME_CHARACTERS);
    AUTO_FREE char *name = xasprintf("%.*s", (int)(end - start), start);
    const char *value = environment_get(environment, name);

    return value ? xasprintf("%s%s", value, end + (has_braces && *end)) : xstrdup(text);
}

/* Copies the word to `out` less its quotes, and returns its end. */
static const char *unquote(const char *text, FILE *out)
{
    for (char quote = 0; *text && (quote || !strchr(SHELL_SEPARATORS, *text)); text++) {
        if (*text == quote)
            quote = 0;
        else if (!quote && (*text == '\'' || *text == '"'))
            quote = *text;
        else
            fputc(*text == '\\' && quote != '\'' && text[1] ? *++text : *text, out);
    }
    return text;
}

bool shell_words_next(const char **rest, const struct strings *environment, struct shell_word *word)
{
    const size_t gap = strspn(*rest, SHELL_SEPARATORS);
    struct text_stream stream;

    if (!(*rest)[gap])
        return false;
    word->start = *rest + gap;
    word->is_program = !word->length || strcspn(*rest, "\n;|&(`") < gap;
    word->is_input = memchr(*rest, '<', gap);
    *rest = unquote(word->start, text_stream_open(&stream));
    word->length = (size_t)(*rest - word->start);

    AUTO_FREE char *bare = text_stream_close(&stream);

    word->text = expand(bare, environment);
    return true;
}

char *shell_words_quote(const char *text)
{
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    for (; *text; text++)
        if (strchr(NAME_CHARACTERS "/.-", *text))
            fputc(*text, out);
        else
            fprintf(out, *text == '\n' ? "'%c'" : "\\%c", *text);
    return text_stream_close(&stream);
}
