#include "policy/scanner.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "policy/text.h"

void scanner_start(struct scanner *scanner, const char *line)
{
    scanner->next = line;
    scanner->fault_at = line;
    scanner->hides_rest = false;
    scanner->fault.text[0] = '\0';
}

bool scanner_at_end(struct scanner *scanner)
{
    for (size_t length; (length = policy_text_space_length(scanner->next)) > 0;)
        scanner->next += length;
    return !*scanner->next || *scanner->next == '#';
}

const char *scanner_word_end(const char *text)
{
    for (;;) {
        while (*text > '#' && *text <= '~')
            text++;
        if (!*text || policy_text_space_length(text))
            return text;
        /* With text on both sides, a # may be a URL's fragment or part of a file's name. */
        if (*text == '#' && (!text[1] || policy_text_space_length(text + 1)))
            return text;

        const size_t length = policy_text_character_length(text);

        text += length ? length : 1;
    }
}

int scanner_check_characters(struct scanner *scanner, const char *text, const char *end)
{
    while (text < end) {
        const unsigned char byte = (unsigned char)*text;
        const size_t length = byte < 0x80 ? 1 : policy_text_character_length(text);

        if (length == 0)
            return scanner_fail(scanner, text,
                                "the byte \\x%02x is not UTF-8; save the file as UTF-8", byte);
        if (byte < ' ' || byte == 0x7f)
            return scanner_fail(scanner, text, "\\x%02x is a control character; remove it", byte);
        text += length;
    }
    return 0;
}

int scanner_word(struct scanner *scanner, struct word *word)
{
    const char *end = scanner_at_end(scanner) ? scanner->next : scanner_word_end(scanner->next);
    const size_t length = (size_t)(end - scanner->next);

    word->at = scanner->next;
    word->text[0] = '\0';
    if (length >= sizeof(word->text))
        return scanner_fail(scanner, word->at,
                            "this word is too long; a name has at most 253 characters");
    if (scanner_check_characters(scanner, word->at, end) < 0)
        return -EINVAL;
    for (size_t i = 0; i < length; i++) {
        const char c = word->at[i];

        word->text[i] = (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
    }
    word->text[length] = '\0';
    scanner->next = end;
    return 0;
}

int scanner_expect_end(struct scanner *scanner)
{
    if (scanner_at_end(scanner))
        return 0;
    return scanner_fail(scanner, scanner->next,
                        "unexpected '%.60s'; remove it, or start a comment with #", scanner->next);
}

int scanner_fail(struct scanner *scanner, const char *at, const char *format, ...)
{
    va_list arguments;

    scanner->fault_at = at;
    va_start(arguments, format);
    vsnprintf(scanner->fault.text, sizeof(scanner->fault.text), format, arguments);
    va_end(arguments);
    return -EINVAL;
}
