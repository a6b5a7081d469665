/*
 * The lexer is the specification's. The parser reads the head of each definition, and only matches
 * the brackets of the rest: no grammar lets a definition begin inside them.
 */
#include "workers/relay/bodies/graphql_document.h"

#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLOCK_QUOTE "\"\"\""

enum token {
    TOKEN_END,
    TOKEN_INVALID,
    TOKEN_PUNCTUATOR,
    TOKEN_NAME,
    TOKEN_NUMBER,
    TOKEN_STRING
};

struct parser {
    enum token token;
    const char *start, *end; /* of the token */
    char *closers;           /* room for a stack of the open brackets' counterparts */

    /* Some server's lexer would end a comment or a string elsewhere than the specification's. */
    bool is_disputed;
};

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_name_start(char c)
{
    return c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/*
 * graphql-ruby does not end a comment at a lone CR, nor at a line feed that it has escaped for
 * following a quote. graphql-java has ended one at U+2028. graphql-go has counted characters for
 * bytes here, and so gone on from within the comment.
 */
static const char *skip_comment(struct parser *parser, const char *at)
{
    for (; *at && *at != '\n' && *at != '\r'; at++)
        parser->is_disputed |= (unsigned char)*at > '~' || *at == '"';
    parser->is_disputed |= at[0] == '\r' && at[1] != '\n';
    return at;
}

static const char *skip_ignored(struct parser *parser, const char *at)
{
    for (;;) {
        at += strspn(at, " \t\r\n,");
        if (*at == '#') {
            at = skip_comment(parser, at);
        } else if (starts_with(at, BYTE_ORDER_MARK)) {
            parser->is_disputed = true;
            at += strlen(BYTE_ORDER_MARK);
        } else {
            return at;
        }
    }
}

/* Each of these returns the end of what starts at `at`, or NULL if that is malformed. */

static const char *skip_digits(const char *at)
{
    return is_digit(*at) ? at + strspn(at, DIGITS) : NULL;
}

static const char *skip_number(const char *at)
{
    at += *at == '-';
    at = *at == '0' ? at + 1 : skip_digits(at);
    if (at && *at == '.')
        at = skip_digits(at + 1);
    if (at && (*at == 'e' || *at == 'E'))
        at = skip_digits(at + 1 + (at[1] == '+' || at[1] == '-'));
    return at && *at != '.' && !is_digit(*at) && !is_name_start(*at) ? at : NULL;
}

static const char *skip_escape(const char *at)
{
    if (at[1] != 'u')
        return at[1] && strchr("\"\\/bfnrt", at[1]) ? at + 2 : NULL;
    if (at[2] != '{')
        return strspn(at + 2, HEX_DIGITS) >= 4 ? at + 6 : NULL;

    const size_t digits = strspn(at + 3, HEX_DIGITS);

    return digits && at[3 + digits] == '}' ? at + 4 + digits : NULL;
}

static const char *skip_string(struct parser *parser, const char *at)
{
    for (at++; at && *at != '"'; at = *at == '\\' ? skip_escape(at) : at + 1) {
        if (!*at || *at == '\n' || *at == '\r')
            return NULL;
        parser->is_disputed |= starts_with(at, "\u2028") || starts_with(at, "\u2029");
    }
    if (!at)
        return NULL;
    /* graphql-ruby has taken the end of "\\" for an escaped quote. */
    parser->is_disputed |= at[-1] == '\\';
    return at + 1;
}

/*
 * A lexer that knows no block string sees three strings, which end in the same place unless there
 * is a quote or a backslash inside. Those that know them differ on runs of these two.
 */
static const char *skip_block_string(struct parser *parser, const char *at)
{
    for (at += strlen(BLOCK_QUOTE); !starts_with(at, BLOCK_QUOTE);) {
        if (!*at)
            return NULL;
        parser->is_disputed |= *at == '"' || *at == '\\';
        at += starts_with(at, "\\" BLOCK_QUOTE) ? 1 + strlen(BLOCK_QUOTE) : 1;
    }
    return at + strlen(BLOCK_QUOTE);
}

static enum token scan(struct parser *parser, const char **end)
{
    const char *at = parser->start;

    if (*at == '"') {
        *end =
            starts_with(at, BLOCK_QUOTE) ? skip_block_string(parser, at) : skip_string(parser, at);
        parser->is_disputed |= *end && **end == '"';
        return TOKEN_STRING;
    }
    if (*at == '-' || is_digit(*at)) {
        *end = skip_number(at);
        return TOKEN_NUMBER;
    }
    if (is_name_start(*at)) {
        while (is_name_start(*at) || is_digit(*at))
            at++;
        *end = at;
        return TOKEN_NAME;
    }
    if (!*at) {
        *end = at;
        return TOKEN_END;
    }
    *end = starts_with(at, "...") ? at + 3 : strchr("!$():=@[]{}", *at) ? at + 1 : NULL;
    return TOKEN_PUNCTUATOR;
}

static void advance(struct parser *parser)
{
    const char *end;

    parser->start = skip_ignored(parser, parser->end);

    const enum token token = scan(parser, &end);

    parser->token = end ? token : TOKEN_INVALID;
    parser->end = end ?: parser->start;
}

static bool is_at(const struct parser *parser, const char *text)
{
    return (size_t)(parser->end - parser->start) == strlen(text) &&
           starts_with(parser->start, text);
}

static bool accept_text(struct parser *parser, const char *text)
{
    const bool is_there = is_at(parser, text);

    if (is_there)
        advance(parser);
    return is_there;
}

static bool accept_token(struct parser *parser, enum token token)
{
    const bool is_there = parser->token == token;

    if (is_there)
        advance(parser);
    return is_there;
}

/* From an opening bracket to after its counterpart. */
static bool skip_brackets(struct parser *parser)
{
    static const char openers[] = "([{", closers[] = ")]}";
    size_t depth = 0;

    do {
        if (parser->token == TOKEN_END || parser->token == TOKEN_INVALID)
            return false;

        const char first = *parser->start, *opener = strchr(openers, first);

        if (opener)
            parser->closers[depth++] = closers[opener - openers];
        else if (strchr(closers, first) && parser->closers[--depth] != first)
            return false;
        advance(parser);
    } while (depth);
    return true;
}

static bool skip_any_parentheses(struct parser *parser)
{
    return !is_at(parser, "(") || skip_brackets(parser);
}

static bool skip_directives_and_selections(struct parser *parser)
{
    while (accept_text(parser, "@"))
        if (!accept_token(parser, TOKEN_NAME) || !skip_any_parentheses(parser))
            return false;
    return is_at(parser, "{") && skip_brackets(parser);
}

/* Clears `is_query` at an operation of another kind. */
static bool read_definition(struct parser *parser, bool *is_query)
{
    if (is_at(parser, "{"))
        return skip_brackets(parser);
    accept_token(parser, TOKEN_STRING); /* a description */
    if (accept_text(parser, "fragment"))
        return accept_token(parser, TOKEN_NAME) && skip_any_parentheses(parser) &&
               accept_text(parser, "on") && accept_token(parser, TOKEN_NAME) &&
               skip_directives_and_selections(parser);
    if (accept_text(parser, "mutation") || accept_text(parser, "subscription"))
        *is_query = false;
    else if (!accept_text(parser, "query"))
        return false;
    accept_token(parser, TOKEN_NAME);
    return skip_any_parentheses(parser) && skip_directives_and_selections(parser);
}

static bool has_control_character(const char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text < ' ' && !strchr("\t\r\n", *text))
            return true;
    return false;
}

const char *graphql_document_read(const char *text, bool *is_query)
{
    AUTO_FREE char *closers = xcalloc(strlen(text) + 1, 1);
    struct parser parser = {.end = text, .closers = closers};
    bool has_only_queries = true;

    if (has_control_character(text))
        return "the GraphQL document has a control character or a lone surrogate";
    advance(&parser);
    do {
        if (!read_definition(&parser, &has_only_queries))
            return "the GraphQL document is not a valid list of operations and fragments";
    } while (parser.token != TOKEN_END);

    /* However a server cuts the text into tokens, it cannot find a keyword that is nowhere in it.
     */
    if (parser.is_disputed && has_only_queries &&
        (strcasestr(text, "mutation") || strcasestr(text, "subscription")))
        return "servers differ on where a comment or a string of the GraphQL document ends, and "
               "it could hide a mutation: drop the comments, and pass strings as variables";
    *is_query = has_only_queries;
    return NULL;
}
