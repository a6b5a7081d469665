/* The readers of git's fetches and pushes and of LFS batches, by example and against git itself. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "git_body.h"
#include "git_environment.h"

#define ZERO "0000000000000000000000000000000000000000"
#define ID "1234567890abcdef1234567890abcdef12345678"
#define ZERO256 ZERO "000000000000000000000000"
#define ID256 ID "1234567890abcdef12345678"
#define CREATE ZERO " " ID " "
#define DELETE ID " " ZERO " "
#define FIRST "<" CREATE "refs/heads/a$ report-status side-band-64k push-options>"
#define SECOND "<" CREATE "refs/heads/main>"
#define CERT "<push-cert$ report-status><certificate version 0.1\n><pusher k 1 +0000\n><nonce 1\n>"
#define SIGNED "<\n><" CREATE "refs/heads/a\n>"
#define BEGIN "<-----BEGIN PGP SIGNATURE-----\n>"
#define END "<-----END PGP SIGNATURE-----\n><push-cert-end\n>"
#define SIGNATURE BEGIN "<Comment: a b\n><\n><iQEz+/=\n>" END

#define AUTO_BUFFER CLEANUP(buffer_clear) struct buffer
#define AUTO_CONTENT CLEANUP(request_content_clear) struct request_content

/* In `text`, <...> is a packet, which may hold others, and $ is a NUL. */
static const char *frame_into(struct buffer *out, const char *text)
{
    for (; *text && *text != '>'; text++) {
        if (*text != '<') {
            buffer_append(out, *text == '$' ? "" : text, 1);
            continue;
        }

        AUTO_BUFFER inner = {0};

        text = frame_into(&inner, text + 1);

        AUTO_FREE char *length = xasprintf("%04zx", buffer_size(&inner) + 4);

        buffer_append(out, length, 4);
        buffer_append(out, buffer_data(&inner), buffer_size(&inner));
        if (!*text)
            break;
    }
    return text;
}

static struct buffer frame(const char *text)
{
    struct buffer out = {0};

    frame_into(&out, text);
    return out;
}

static bool is_read(const struct body_reader *reader, const char *text,
                    struct request_content *content)
{
    AUTO_BUFFER data = frame(text);
    const enum body_progress progress =
        read_as(reader, buffer_data(&data), buffer_size(&data), true, content);

    assert_int_equal(progress, content->fault ? BODY_UNREADABLE : BODY_READ);
    return progress == BODY_READ;
}

static void assert_all(const struct body_reader *reader, bool expected, const char *const *texts,
                       size_t count)
{
    for (size_t i = 0; i < count; i++) {
        AUTO_CONTENT content = {0};

        if (is_read(reader, texts[i], &content) != expected)
            fail_msg("%s: %s", content.fault ?: "read", texts[i]);
        assert_int_equal(content.ref_count, 0);
    }
}

static const char *const pushes[][2] = {
    {"0000", ""},
    {"<shallow " ID "\n>0000", ""},
    {FIRST "0000PACK", "refs/heads/a "},
    {"<" CREATE "refs/heads/a\n>0000PACK", "refs/heads/a "},
    {"<" CREATE "refs/heads/a$ report-status\n><" DELETE "refs/tags/v1\n>" SECOND "0000PACK",
     "refs/heads/a -refs/tags/v1 refs/heads/main "},
    {"<shallow " ID "><shallow " ID "\n>" FIRST "0000PACK", "refs/heads/a "},
    {"<" DELETE "refs/heads/a$>0000", "-refs/heads/a "},
    {"<" ZERO " " ZERO " refs/heads/a>0000", "-refs/heads/a "},
    {"<" ID256 " " ZERO256 " refs/heads/a$ object-format=sha256>0000", "-refs/heads/a "},
    {"<" ID256 " " ZERO "000000000000000000000001 refs/heads/a>0000PACK", "refs/heads/a "},
    {"<" CREATE "refs/heads/grüße/日本#1%x,@>0000PACK", "refs/heads/grüße/日本#1%x,@ "},
    {FIRST "00000000PACK", "refs/heads/a "},
    {FIRST "0000<merge_request.auto_merge>0000PACK", "refs/heads/a options "},
    {"<" DELETE "refs/heads/a>0000<unannounced>0000", "-refs/heads/a options "},
    {CERT SIGNED "<" DELETE "refs/heads/b\n>" SIGNATURE "0000PACK", "refs/heads/a -refs/heads/b "},
    {CERT "<push-option x\n>" SIGNED SIGNATURE "0000PACK", "refs/heads/a options "},
};

static void reads_pushes(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(pushes); i++) {
        AUTO_CONTENT content = {0};

        if (!is_read(&git_push_reader, pushes[i][0], &content))
            fail_msg("%s: %s", content.fault, pushes[i][0]);

        AUTO_FREE char *found = describe_push(&content);
        assert_string_equal(found, pushes[i][1]);
    }
}

static void waits_for_the_pack_or_the_end(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(pushes); i++) {
        AUTO_BUFFER data = frame(pushes[i][0]);

        for (size_t size = 0; size <= buffer_size(&data); size++) {
            const bool has_pack = memmem(buffer_data(&data), size, "PACK", 4);
            AUTO_CONTENT content = {0};

            assert_int_equal(read_as(&git_push_reader, buffer_data(&data), size, false, &content),
                             has_pack ? BODY_READ : BODY_WANTS_MORE);
        }
    }
}

static void refuses_pushes_that_servers_could_read_differently(void **state)
{
    static const char *const texts[] = {
        "",
        FIRST,
        "0000" FIRST "0000PACK",
        "0000PACK",
        FIRST "0001" SECOND "0000PACK",
        FIRST "0002" SECOND "0000PACK",
        FIRST "0004" SECOND "0000PACK",
        FIRST "<\n>" SECOND "0000PACK",
        FIRST "+000PACK",
        FIRST "0000PAC",
        FIRST "0000<option>PACK",
        FIRST "00000000" SECOND "0000PACK",
        FIRST "<shallow " ID ">0000PACK",
        FIRST "<" CREATE "refs/heads/main$/x>0000PACK",
        FIRST "<" ZERO256 " " ID256 " refs/heads/b>0000PACK",
        "<shallow " ID " " CREATE "refs/heads/main>" FIRST "0000PACK",
        "<" CREATE "refs/heads/a$ x\n" CREATE "refs/heads/main>0000PACK",
        "<" CREATE "refs/heads/a$ x$ y>0000PACK",
        "<" CREATE "refs/heads/a\n$ x>0000PACK",
        "<" CREATE "refs/heads/a\n\n>0000PACK",
        "<" CREATE "refs/heads/a\r\n>0000PACK",
        "<" CREATE "refs/heads/main x>0000PACK",
        "<" CREATE "refs/heads/main\u00a0x>0000PACK",
        "<" CREATE "refs/heads/main\u2003x>0000PACK",
        "<" CREATE "refs/heads/\xe9>0000PACK",
        "<" CREATE "refs/heads/a/../main>0000PACK",
        "<" CREATE " refs/heads/a>0000PACK",
        "<" CREATE "HEAD>0000PACK",
        "<" CREATE ">0000PACK",
        "<" ZERO " " ID "0 refs/heads/a>0000PACK",
        FIRST CERT SIGNED SIGNATURE "0000PACK",
        CERT SIGNED SIGNATURE SECOND "0000PACK",
        CERT SIGNED SIGNATURE CERT SIGNED SIGNATURE "0000PACK",
        CERT SIGNED "0000PACK",
        CERT SIGNED BEGIN "0000PACK",
        CERT "<\n>" SIGNATURE "0000",
        CERT SIGNED BEGIN "<" CREATE "refs/heads/main\n>" END "0000PACK",
        CERT SIGNED BEGIN "<push-cert-end\n>" END "0000PACK",
        CERT SIGNED BEGIN SIGNATURE "0000PACK",
        CERT SIGNED "<" CREATE "refs/heads/b>" SIGNATURE "0000PACK",
        CERT "<pushee x\n\n" CREATE "refs/heads/main\n>" SIGNED SIGNATURE "0000PACK",
        CERT "<" CREATE "refs/heads/main\n>" SIGNED SIGNATURE "0000PACK",
    };

    (void)state;
    assert_all(&git_push_reader, false, texts, ARRAY_SIZE(texts));
}

static void reads_fetches_and_nothing_else(void **state)
{
    static const char *const good[] = {
        "0000",
        "<want " ID " multi_ack_detailed side-band-64k agent=git/2.39.5 \n><want " ID
        "\n><shallow " ID "><deepen 1><deepen-since 5><deepen-not v1><filter blob:none>0000",
        "<want " ID256 ">0000<have " ID256 "\n>0000<have " ID256 "\n><done\n>",
        "<command=ls-refs\n><agent=git/2><object-format=sha1>0001<peel\n><symrefs\n><unborn\n>"
        "<ref-prefix refs/heads/ü\n><ref-prefix >0000",
        "<agent=JGit/6><command=ls-refs>0000",
        "<command=fetch><server-option=x>0001<thin-pack><no-progress><include-tag><ofs-delta>"
        "<sideband-all><deepen-relative><packfile-uris https><want-ref HEAD><wait-for-done>"
        "<want " ID "><have " ID "><done>0000",
        "<command=object-info>0001<size><oid " ID ">0000",
        "<command=bundle-uri>00010000",
    };
    static const char *const bad[] = {
        "",
        "data",
        "<data>0000",
        FIRST "0000PACK",
        "<want " ID ">",
        "<want " ID "x>0000",
        "<want " ID " a\nb>0000",
        "<want " ID ">0000<done>data",
        "<want " ID ">0000<have " ID " data>0000",
        "<want " ID "><deepen data>0000",
        "<want " ID ">0001<done>",
        "<agent=git/2>0000",
        "<command=push>0000",
        "<command=fetch><command=ls-refs>0000",
        "<command=fetch><data=1>0000",
        "<command=fetch>0001<peel>0000",
        "<command=fetch>0001<done data>0000",
        "<command=fetch>0001<done>",
        "<command=fetch>0001<done>0000<done>",
        "<command=ls-refs>0001<ref-prefix a$b>0000",
    };

    (void)state;
    assert_all(&git_fetch_reader, true, good, ARRAY_SIZE(good));
    assert_all(&git_fetch_reader, false, bad, ARRAY_SIZE(bad));
}

#define BATCH(members) "{\"objects\":[{\"oid\":\"" ID256 "\",\"size\":1}]," members "}"
#define DOWNLOAD "\"operation\":\"download\""

static void reads_batches_and_nothing_else(void **state)
{
    static const char *const bad[] = {
        "",
        "[" BATCH(DOWNLOAD) "]",
        BATCH(DOWNLOAD) BATCH("\"operation\":\"upload\""),
        BATCH("\"operation\":\"upload\"," DOWNLOAD),
        BATCH("\"op\\u0065ration\":\"upload\"," DOWNLOAD),
        BATCH(DOWNLOAD ",\"Operation\":\"upload\""),
        BATCH("\"operation\":\"Upload\""),
        BATCH("\"operation\":\"download\\u0000\""),
        BATCH("\"operation\":[\"download\"]"),
        BATCH("\"ref\":null"),
        BATCH(DOWNLOAD ",\"ref\":{\"data\":1}"),
        BATCH(DOWNLOAD ",\"ref\":null,\"data\":1"),
        BATCH(DOWNLOAD ",\"transfers\":[{}]"),
        "{" DOWNLOAD ",\"objects\":[{\"oid\":\"data\",\"size\":1}]}",
        "{" DOWNLOAD ",\"objects\":[{\"oid\":\"" ID256 "\",\"size\":1,\"data\":1}]}",
        "{" DOWNLOAD ",\"objects\":\"data\"}",
    };
    struct request_content content = {0};

    (void)state;
    assert_true(is_read(&lfs_batch_reader, BATCH(DOWNLOAD ",\"ref\":{}"), &content));
    assert_false(content.is_lfs_upload);
    assert_true(is_read(&lfs_batch_reader,
                        BATCH("\"operation\":\"upload\",\"transfers\":[\"basic\",\"ssh\"],"
                              "\"ref\":{\"name\":\"refs/heads/a\"},\"hash_algo\":\"sha256\""),
                        &content));
    assert_true(content.is_lfs_upload);
    assert_all(&lfs_batch_reader, false, bad, ARRAY_SIZE(bad));
}

static void wants_the_head_that_git_sends(void **state)
{
    const struct body_reader *const readers[] = {&git_fetch_reader, &git_push_reader,
                                                 &lfs_batch_reader};

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(readers); i++) {
        const char *data = readers[i] == &lfs_batch_reader ? BATCH(DOWNLOAD) : "0000";
        const struct body good = body_for(readers[i], data, strlen(data));
        const char *type = head_at(good.head, 0).value;
        AUTO_FREE char *other = xasprintf("%s; charset=utf-16", type);
        const char *const types[] = {type, type, other};
        const struct head heads[] = {
            {types, 0, type_field}, {types, 2, type_field}, {types + 2, 1, type_field}};
        struct body bad[] = {good, good, good, good, good};
        struct request_content content = {0};

        for (size_t k = 0; k < ARRAY_SIZE(heads); k++)
            bad[k].head = &heads[k];
        bad[3].method = "PUT";
        bad[4].path = "/acme/app?operation=upload";
        assert_int_equal(readers[i]->read(&good, &content), BODY_READ);
        for (size_t k = 0; k < ARRAY_SIZE(bad); k++)
            assert_int_equal(readers[i]->read(&bad[k], &content), BODY_UNREADABLE);
    }
}

#define BRIEF "refused by egressctl: no-rule\n"

static void refuses_in_the_protocol(void **state)
{
    static const struct {
        const struct body_reader *reader;
        const char *request;
        unsigned status; /* 0 leaves it to the plain refusal */
        const char *reply;
    } cases[] = {
        {&git_push_reader, FIRST SECOND "0000", 200,
         "<\2No.\nAsk.\n><\1<unpack ok\n><ng refs/heads/a " BRIEF "><ng refs/heads/main " BRIEF
         ">0000>0000"},
        {&git_push_reader, "<" CREATE "refs/heads/a$report-status-v2>" SECOND "0000", 200,
         "<unpack ok\n><ng refs/heads/a No. Ask.\n><ng refs/heads/main " BRIEF ">0000"},
        {&git_push_reader, "<" CREATE "refs/heads/\xe9$report-status>0000", 200,
         "<unpack No. Ask.\n>0000"},
        {&git_push_reader, "0000", 200, ""},
        {&git_push_reader, SECOND "0000", 0, ""},
        {&git_push_reader, "data", 0, ""},
        {&git_fetch_reader, "<command=fetch>", 200, "<ERR No.\nAsk.>"},
        {&git_fetch_reader, "0000", 200, ""},
        {&git_fetch_reader, "data", 0, ""},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_BUFFER data = frame(cases[i].request);
        AUTO_BUFFER expected = frame(cases[i].reply);
        const struct body body = body_for(cases[i].reader, buffer_data(&data), buffer_size(&data));
        struct own_reply reply = {0};

        assert_int_equal(cases[i].reader->refuse(&body, "no-rule", "No.\nAsk.\n", &reply),
                         cases[i].status != 0);
        assert_int_equal(reply.status, cases[i].status);
        assert_int_equal(buffer_size(&reply.body), buffer_size(&expected));
        assert_memory_equal(buffer_data(&reply.body), buffer_data(&expected),
                            buffer_size(&expected));
        buffer_clear(&reply.body);
    }
}

/* NOLINTBEGIN(cert-env33-c,cert-msc30-c,cert-msc32-c,cert-msc50-cpp,cert-msc51-cpp) */

/* Its hook writes down the updates that git is about to make, as describe_push() does. */
static int enter_repository(void **state)
{
    static char directory[] = "/tmp/git_test.XXXXXX";

    *state = directory;
    if (!mkdtemp(directory) || chdir(directory) < 0)
        return -1;
    git_environment_clear();
    srandom(1);
    return system("git init -q --bare . && git config gpg.program false &&"
                  "git config receive.advertisePushOptions true &&"
                  "cat >hooks/pre-receive <<'END' && chmod +x hooks/pre-receive\n"
                  "#!/bin/sh\n"
                  "while read -r old new name; do\n"
                  "    case $new in *[!0]*) ;; *) printf - ;; esac\n"
                  "    printf '%s ' \"$name\"\n"
                  "done >seen\n"
                  "[ \"${GIT_PUSH_OPTION_COUNT:-0}\" = 0 ] || printf 'options ' >>seen\n"
                  "exit 1\n"
                  "END");
}

static int remove_repository(void **state)
{
    AUTO_FREE char *command = xasprintf("rm -rf %s", (const char *)*state);

    return chdir("/") < 0 ? -1 : system(command);
}

#define PICK(array) (array)[(size_t)random() % ARRAY_SIZE(array)]

/* One of `pushes`, with a piece put in or some text taken out. */
static char *mutate(void)
{
    static const char *const pieces[] = {
        FIRST,
        SECOND,
        CERT,
        SIGNED,
        BEGIN,
        END,
        "<shallow " ID ">",
        "<" DELETE "refs/heads/b\n>",
        "0000",
        "0001",
        "<\n>",
        "<>",
        "><",
        "\n",
        "$",
        " ",
        "0",
        "x",
        "\n" CREATE "refs/heads/c\n",
    };
    const char *text = PICK(pushes)[0];
    size_t at = (size_t)random() % strlen(text);

    if (random() % 2)
        at += strcspn(text + at, "<>");
    if (random() % 4)
        return xasprintf("%.*s%s%s", (int)at, text, PICK(pieces), text + at);
    return xasprintf("%.*s%s", (int)at, text, text + at + strcspn(text + at, "<>$ "));
}

/* False if git gave up before it came to the updates. */
static bool ask_git(const char *text, char seen[static 4096])
{
    static const char empty_pack[] = "\0\0\0\2\0\0\0\0\x02\x9d\x08\x82\x3b\xd8\xa8\xea\xb5\x10"
                                     "\xad\x6a\xc7\x5c\x82\x3c\xfd\x3e\xd3\x1e";
    AUTO_BUFFER data = frame(text);
    AUTO_FCLOSE FILE *request = fopen("request", "we");

    assert_non_null(request);
    if (strstr(text, "PACK"))
        buffer_append(&data, empty_pack, sizeof(empty_pack) - 1);
    assert_int_equal(fwrite(buffer_data(&data), buffer_size(&data), 1, request), 1);
    assert_int_equal(fflush(request), 0);
    unlink("seen");
    assert_int_not_equal(system("exec git receive-pack --stateless-rpc . <request >/dev/null 2>&1"),
                         -1);

    AUTO_FCLOSE FILE *file = fopen("seen", "re");
    return file && fgets(seen, 4096, file);
}

static void finds_the_updates_that_git_does(void **state)
{
    (void)state;
    for (unsigned compared = 0, tried = 0; compared < 100; tried++) {
        AUTO_FREE char *text = tried < ARRAY_SIZE(pushes) ? xstrdup(pushes[tried][0]) : mutate();
        AUTO_CONTENT content = {0};
        char seen[4096];

        assert_in_range(tried, 0, 5000);
        if (!is_read(&git_push_reader, text, &content) || !ask_git(text, seen))
            continue;

        /* The reader also counts options that git ignores. */
        content.has_push_options &= strstr(seen, "options ") != NULL;

        AUTO_FREE char *found = describe_push(&content);

        if (strcmp(found, seen) != 0)
            fail_msg("git found '%s', and the reader '%s', in: %s", seen, found, text);
        compared++;
    }
}

static void takes_the_names_that_git_does(void **state)
{
    static const char *const pieces[] = {"a", "ü", "/",  ".", ".lock", "@", "{",    "~",
                                         "^", ":", "\\", "?", "*",     "[", "\x7f", " "};
    const size_t count = ARRAY_SIZE(pieces);

    (void)state;
    for (size_t i = 0; i < 2 * count * count; i++) {
        AUTO_FREE char *name = xasprintf("refs/heads/%s%s%s", i < count * count ? "" : "a",
                                         pieces[i / count % count], pieces[i % count]);
        AUTO_FREE char *text = xasprintf("<" DELETE "%s>0000", name);
        AUTO_FREE char *command = xasprintf("exec git check-ref-format '%s'", name);
        AUTO_CONTENT content = {0};

        if (is_read(&git_push_reader, text, &content) != (system(command) == 0))
            fail_msg("%s", name);
    }
}

/* NOLINTEND(cert-env33-c,cert-msc30-c,cert-msc32-c,cert-msc50-cpp,cert-msc51-cpp) */

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_pushes),
        cmocka_unit_test(waits_for_the_pack_or_the_end),
        cmocka_unit_test(refuses_pushes_that_servers_could_read_differently),
        cmocka_unit_test(reads_fetches_and_nothing_else),
        cmocka_unit_test(reads_batches_and_nothing_else),
        cmocka_unit_test(wants_the_head_that_git_sends),
        cmocka_unit_test(refuses_in_the_protocol),
        cmocka_unit_test(finds_the_updates_that_git_does),
        cmocka_unit_test(takes_the_names_that_git_does),
    };

    return cmocka_run_group_tests(tests, enter_repository, remove_repository);
}
