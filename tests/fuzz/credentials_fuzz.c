/*
 * The input is a path and then lines of `Name:value`, where \1 is the placeholder, \2 is someone
 * else's key, and what follows \3 on its line is put in base64.
 */
#include <strings.h>

#include "../unit/policy_text.h"
#include "../unit/secrets_harness.h"
#include "fuzz.h"
#include "workers/relay/secrets/credentials.h"
#include "workers/relay/secrets/credentials_words.h"
#include "workers/relay/secrets/scrubber.h"

#define VALUE "ghp_R3alR3alaaaabbbbccccddddeeeeffff0123"
#define PLACEHOLDER "ghp_F4keF4kezzzzyyyyxxxxwwwwvvvvuuuu987P"
#define FOREIGN "ghp_Th31rsTh31rsTh31rsTh31rsTh31rsTh31rs"

static char *expand(const char *input)
{
    struct text_stream text, all;
    FILE *out = text_stream_open(&text);

    for (; *input; input++)
        if (*input == 1 || *input == 2)
            fputs(*input == 1 ? PLACEHOLDER : FOREIGN, out);
        else
            fputc(*input, out);

    AUTO_FREE char *lines = text_stream_close(&text);

    out = text_stream_open(&all);
    for (char *rest = lines; rest;) {
        char *line = strsep(&rest, "\n");
        const char *plain = strsep(&line, "\3");
        AUTO_FREE char *encoded = base64_of(line ?: "");

        fprintf(out, "%s%s\n", plain, encoded);
    }
    return text_stream_close(&all);
}

static bool has(const char *text, const char *key)
{
    const char *word = strrchr(text, ' ');
    AUTO_FREE char *decoded = xcalloc(strlen(text) + 1, 1);

    if (word && strncasecmp(text + strspn(text, " \t"), "basic ", 6) == 0)
        EVP_DecodeBlock((uint8_t *)decoded, (const uint8_t *)word, (int)strlen(word));
    return strstr(text, key) || strstr(decoded, key);
}

static void check_field(struct head_field field, const struct head_edit *edit, bool is_strict)
{
    const char *sent = edit ? edit->value ?: "" : field.value;
    const bool is_carrier = words_key_field((struct span){field.name, field.name_length}) ||
                            head_field_is(field, "x-own");

    if (has(sent, VALUE) && !has(field.value, VALUE)) {
        const char *plain = strstr(sent, VALUE);

        REQUIRE(is_carrier && edit && edit->is_secret);
        REQUIRE(!plain || (!plain[strlen(VALUE)] && (plain == sent || plain[-1] == ' ')));

        /* An echo of whatever goes out is recognised. */
        AUTO_FREE char *echo = xstrdup(sent);

        REQUIRE(scrubber_scrub(echo, strlen(echo)) && !has(echo, VALUE));
    }
    if (is_strict && is_carrier)
        REQUIRE(!has(sent, FOREIGN));
}

static void check(const struct policy *policy, const char *host, const char *path,
                  const struct head *head)
{
    CLEANUP(credentials_clear) struct credentials dry = {0}, real = {0};
    CLEANUP(head_edits_clear) struct head_edits edits = {0};
    const struct credentials_request request = {host, "POST", path, head, true};
    const bool is_strict = strcmp(host, "strict.test") == 0;

    credentials_examine(&dry, policy, &request, NULL);
    credentials_examine(&real, policy, &request, &edits);
    REQUIRE(dry.reason == real.reason && string_equal(dry.names, real.names));
    REQUIRE(real.reason == REASON_OK || (is_strict && !strstr(real.why, "ghp_")));
    REQUIRE(real.is_brokered || !edits.count);
    for (size_t i = 0; i < head->count; i++)
        check_field(head_at(head, i), head_edits_find(&edits, i), is_strict && !real.why);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct policy *policy;
    AUTO_FREE char *input = fuzz_text(data, size);
    AUTO_FREE char *text = expand(input);
    CLEANUP(text_head_clear) struct text_head made;
    char *lines = text;
    const char *path = strsep(&lines, "\n");

    if (!policy) {
        policy = policy_from_text("secret TOKEN for strict.test header x-own\n"
                                  "secret TOKEN for open.test header x-own others\n");
        SUPPLY({"TOKEN", PLACEHOLDER, .value = VALUE});
    }
    text_head_read(&made, lines);
    check(policy, "strict.test", path, &made.head);
    check(policy, "open.test", path, &made.head);
    check(policy, "other.test", path, &made.head);
    return 0;
}
