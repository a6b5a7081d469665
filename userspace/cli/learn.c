#include "cli/learn/learn.h"

#include <getopt.h>

#include "api/member.h"
#include "base/alloc.h"
#include "base/duration.h"
#include "cli/event_file.h"
#include "cli/output.h"
#include "cli/request.h"
#include "cli/trail.h"
#include "events/reader.h"

struct lesson {
    struct learn learn;
    const char *sandbox;
    int64_t since;
    char *latest; /* with no sandbox and no file: the id of the last one that began an audit */
    size_t event_count;
    bool names_sandbox, names_container; /* what `sandbox` has meant so far */
};

static void lesson_clear(struct lesson *lesson)
{
    learn_clear(&lesson->learn);
    free(lesson->latest);
}

static void take_event(struct lesson *lesson, const json_t *event)
{
    const char *time = json_text(event, "time");
    int64_t ns;

    if (lesson->since && (!time || duration_parse_rfc3339(time, &ns) < 0 || ns < lesson->since))
        return;
    if (lesson->sandbox && !eventreader_is_about(event, lesson->sandbox))
        return;
    if (lesson->sandbox && json_has_text(event, "sandbox", lesson->sandbox))
        lesson->names_sandbox = true;
    else if (lesson->sandbox && eventreader_names_container(event, lesson->sandbox))
        lesson->names_container = true;
    lesson->event_count++;
    learn_add(&lesson->learn, event);
}

static void follow_latest_audit(struct lesson *lesson, const json_t *event)
{
    const char *id = json_text(event, "sandbox_id");
    const uid_t member = (uid_t)json_number_at(event, "member_uid");

    /* What a member's workload did must not become root's policy unasked. */
    if (!id || !json_has_text(event, "mode", "audit") || (member && member != getuid()) ||
        (lesson->latest && strcmp(id, lesson->latest) == 0))
        return;
    lesson_clear(lesson);
    *lesson = (struct lesson){.since = lesson->since, .latest = xstrdup(id)};
    lesson->sandbox = lesson->latest;
}

static int read_trail(struct lesson *lesson, struct error *error)
{
    CLEANUP(trail_closep) struct trail *trail = NULL;
    const bool is_named = lesson->sandbox;
    const struct trail_query query = {.filter = {.sandbox = (char *)lesson->sandbox}};
    int result = trail_open(&query, &trail, error);

    for (const char *line; result >= 0 && (result = trail_next(trail, &line, error)) > 0;) {
        AUTO_JSON json_t *event = json_loads(line, 0, NULL);

        if (!is_named)
            follow_latest_audit(lesson, event);
        if (lesson->sandbox)
            take_event(lesson, event);
    }
    if (result == 0 && !lesson->sandbox)
        return error_set(
            error, -ENOENT,
            "no sandbox has run with --mode audit; run one, or name one with --sandbox");
    return result;
}

static int read_file(struct lesson *lesson, const char *path, struct error *error)
{
    CLEANUP(event_file_closep) struct event_file *file = NULL;
    int result = event_file_open(path, &file, error);

    for (json_t *event; result >= 0 && (result = event_file_next(file, &event, error)) > 0;
         json_decref(event))
        take_event(lesson, event);
    /* As an error's code, that would blame a policy. */
    return result == -EBADMSG ? -EINVAL : result;
}

static int print_policy(struct lesson *lesson, bool as_json)
{
    const json_int_t lost = (json_int_t)lesson->learn.lost;

    learn_finish(&lesson->learn);

    AUTO_JSON json_t *rules = learn_rules(&lesson->learn);
    AUTO_JSON json_t *report = json_pack("{sO sI}", "rules", rules, "lost", lost);
    long long doubted = 0;

    for (size_t i = 0; i < json_array_size(rules); i++)
        doubted += json_text(json_array_get(rules, i), "doubt") != NULL;
    if (lost)
        log_message("%lld event%s lost, so rules may be missing", lost,
                    lost == 1 ? " was" : "s were");
    if (as_json)
        return output_json(report);
    learn_print(rules, stdout);
    if (doubted)
        log_message("commented out %lld rule%s for you to confirm", doubted,
                    output_plural(doubted));
    return EXIT_DONE;
}

static int learn_main(int argc, char **argv)
{
    static const struct option known[] = {
        {"sandbox", required_argument, NULL, 'n'},
        {"since", required_argument, NULL, 's'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    CLEANUP(lesson_clear) struct lesson lesson = {0};
    AUTO_FREE char *sandbox = NULL;
    struct error error;
    bool as_json = false;

    for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (option == 'n')
            free(TAKE(sandbox, member_numeric_name(optarg)));
        else if (option == 'j')
            as_json = true;
        else if (option == 'h')
            return command_help(&command_learn);
        else if (option != 's')
            return command_bad_option(&command_learn, option, argv);
        else if (duration_parse_moment(optarg, &lesson.since, &error) < 0)
            return command_misuse(&command_learn, "%s", error.text);
    }

    lesson.sandbox = sandbox;

    int result = optind == argc ? read_trail(&lesson, &error) : 0;

    for (int i = optind; i < argc && result == 0; i++)
        result = read_file(&lesson, argv[i], &error);
    /* Whoever names a container must not get its traffic into another sandbox's policy. */
    if (result == 0 && lesson.names_sandbox && lesson.names_container)
        result = error_set(
            &error, -EEXIST,
            "'%s' is ambiguous: a sandbox and a container have both had that name, so give an id",
            lesson.sandbox);
    if (result == 0 && lesson.event_count == 0)
        result = error_set(&error, -ENOENT, "there are no events%s%s to learn from",
                           lesson.sandbox ? " of " : "", lesson.sandbox ? lesson.sandbox : "");
    return result < 0 ? request_failed(result, &error) : print_policy(&lesson, as_json);
}

const struct command command_learn = {
    .name = "learn",
    .summary = "Print the smallest policy for what a workload did",
    .help = "Usage: egressctl learn [OPTIONS] [EVENTS_FILE...]\n"
            "\n"
            "Prints a policy from the events in the files (- is standard input), or from the\n"
            "audit trail of the last sandbox that ran in audit mode. A file needs no root.\n"
            "\n"
            "Options:\n"
            "  --sandbox NAME  learn from every sandbox with this name, or from this id\n"
            "  --since T       only from events since a duration ago (10m) or an RFC 3339 time\n"
            "  --json          print one JSON object with the rules\n"
            "  -h, --help      print this help\n"
            "\n"
            "Example:\n"
            "  egressctl run --mode audit --events job.jsonl -- make test\n"
            "  egressctl learn job.jsonl >job.policy\n",
    .main = learn_main,
};
