#include "cli/watch/actions.h"

#include "api/client.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "cli/held_view.h"
#include "cli/watch/format.h"
#include "cli/watch/poller.h"
#include "events/text.h"

/* A source that does not answer must not collect threads. A lockdown may use the last few. */
#define MAX_THREADS 12
#define KEPT_FOR_LOCKDOWNS 4
#define ASK_AGAIN_NS (5 * NS_PER_SECOND)
#define SUMMARY_OBJECT_BYTES 100

static struct source *source;
static int threads, changes;

void actions_open(struct source *opened)
{
    source = opened;
}

int actions_under_way(void)
{
    return changes;
}

static bool is_change(const struct watch_action *action)
{
    return action->kind != ACTION_READ_BODY && action->kind != ACTION_FIND_POLICY;
}

static void *run(void *context)
{
    AUTO_FREE struct update *result = context;
    struct error error;

    result->code = source->act(source, &result->action, &result->json, &error);
    result->message = xstrdup(result->code < 0 ? error.text : "");
    inbox_put(*result);
    return NULL;
}

static bool start(struct view *view, struct watch_action action)
{
    const int limit = MAX_THREADS - (action.kind == ACTION_LOCKDOWN ? 0 : KEPT_FOR_LOCKDOWNS);
    struct update *result = xcalloc(1, sizeof(*result));

    *result = (struct update){UPDATE_RESULT, .action = action};
    if (threads >= limit || inbox_start_sender(run, result) < 0) {
        if (is_change(&action))
            view_say(view, STYLE_BAD, "Not done: too many actions are waiting for the daemon");
        inbox_free(result);
        return false;
    }
    threads++;
    changes += is_change(&action);
    if (is_change(&action))
        view_say(view, STYLE_DIM, "Waiting for the daemon...");
    return true;
}

static struct watch_action about_request(const struct view *view, enum action_kind kind)
{
    return (struct watch_action){kind, xstrdup(json_text(view->waiting.request, "sandbox_id")),
                                 .request = json_incref(view->waiting.request)};
}

static char *summarize(const char *sandbox, const char *verb, const char *object, uint32_t seconds,
                       const char *otherwise)
{
    AUTO_FREE char *escaped = text_escape(object);
    AUTO_FREE char *shortened = format_destination(escaped, SUMMARY_OBJECT_BYTES);

    return xasprintf("%s: %s %s%s%s", sandbox, verb, shortened, seconds ? " for " : otherwise,
                     seconds ? format_seconds(seconds).text : "");
}

void actions_answer(struct view *view, enum action_kind kind, uint32_t seconds)
{
    const json_t *request = view->waiting.request;
    const bool is_http = held_view_applies(request);
    AUTO_FREE char *object =
        is_http ? xasprintf("%s %s", json_text(request, "method"), json_text(request, "url"))
                : xstrdup(json_text(request, "name"));
    struct watch_action action = about_request(view, kind);

    action.seconds = seconds;
    action.file = kind == ACTION_SAVE ? xstrdup(view_terms(view).file) : NULL;
    action.summary = summarize(view_asker(view), kind == ACTION_REJECT ? "rejected" : "approved",
                               object, seconds,
                               kind != ACTION_APPROVE ? ""
                               : is_http              ? " once"
                                                      : " for this run");
    view->waiting.is_answering = start(view, action);
}

void actions_grant(struct view *view, uint32_t seconds)
{
    const struct line *line = view->denial;

    view->since_ns[TARGET_DENIAL] = 0;
    start(view, (struct watch_action){ACTION_GRANT, xstrdup(line->sandbox_id),
                                      .rule = xstrdup(line->rule), .seconds = seconds,
                                      .summary = summarize(line->sandbox, "granted", line->rule,
                                                           seconds, " for this run")});
}

void actions_lock(struct view *view, enum action_kind kind)
{
    const struct watched *sandbox = model_sandbox(view->model, view->sandbox_id);

    start(view, (struct watch_action){
                    kind, xstrdup(sandbox->id),
                    .summary = xasprintf("%s: %s", sandbox->name,
                                         kind == ACTION_LOCKDOWN ? "locked down" : "unlocked")});
}

void actions_complete_request(struct view *view)
{
    const json_t *request = view->waiting.request;
    const uint64_t now = clock_ns(CLOCK_BOOTTIME);

    if (!view_can_answer(view))
        return;
    /* The person may be mending the policy meanwhile. */
    if ((!view_terms(view).is_file_known || view_terms(view).obstacle) &&
        now - view->waiting.file_asked_ns > ASK_AGAIN_NS) {
        view->waiting.file_asked_ns = now;
        start(view, about_request(view, ACTION_FIND_POLICY));
    }
    /* The rest of a body that is shown decompressed would come compressed. */
    if (view->mode == MODE_REQUEST && !view->waiting.body &&
        json_is_true(json_object_get(request, "truncated")) &&
        !json_is_true(json_object_get(request, "decoded")) &&
        now - view->waiting.body_asked_ns > ASK_AGAIN_NS) {
        view->waiting.body_asked_ns = now;
        start(view, about_request(view, ACTION_READ_BODY));
    }
}

static void take_addition(struct view *view, const struct update *result)
{
    if (result->action.kind == ACTION_READ_BODY) {
        json_decref(TAKE(view->waiting.body, json_incref(result->json)));
    } else {
        const char *obstacle = json_text(result->json, "obstacle");

        /* Another obstacle changes nothing that is shown. */
        if (!obstacle || !view->waiting.save_obstacle) {
            view->since_ns[TARGET_REQUEST] = 0;
            view->page_seen = 0;
        }
        string_set(&view->waiting.file, json_text(result->json, "file"));
        string_set(&view->waiting.save_obstacle, obstacle);
        view->waiting.is_file_known = true;
    }
    page_clear(&view->page);
}

static void mark_granted(struct view *view, const struct watch_action *grant)
{
    const struct watched *sandbox = model_sandbox(view->model, grant->sandbox_id);

    for (struct line *line = sandbox ? sandbox->activity.lines : NULL; line; line = line->next)
        line->is_granted |= string_equal(line->rule, grant->rule);
    if (view->denial && string_equal(view->denial->sandbox_id, grant->sandbox_id))
        view->denial->is_granted |= string_equal(view->denial->rule, grant->rule);
    page_clear(&view->page);
}

static void report(struct view *view, const struct update *result)
{
    const struct watch_action *action = &result->action;
    const char *warning = json_text(result->json, "warning");

    if (action->kind == ACTION_LOCKDOWN && api_is_unanswered(result->code) &&
        view->options->is_remote)
        view_say(view, STYLE_BAD, "It may NOT be locked down: %s", result->message);
    else if (action->kind == ACTION_LOCKDOWN && api_is_unanswered(result->code))
        view_say(
            view, STYLE_BAD,
            "It may NOT be locked down: no answer. 'sudo egressctl lockdown %s' needs no daemon",
            action->sandbox_id);
    else if (result->code == -ETIMEDOUT || result->code == -ECONNABORTED)
        view_say(view, STYLE_BAD, "It may or may not take effect: %s", result->message);
    else if (result->code < 0)
        view_say(view, STYLE_BAD, "Failed: %s", result->message);
    else
        view_say(view, warning ? STYLE_WARNING : STYLE_GOOD, "%s%s%s%s%s", action->summary,
                 action->file ? ", and saved the rule to " : "", action->file ?: "",
                 warning ? "; warning: " : "", warning ?: "");
}

void actions_take_result(struct view *view, const struct update *result)
{
    const struct watch_action *action = &result->action;
    const char *id = json_text(action->request, "id");
    const bool is_shown = id && json_has_text(view->waiting.request, "id", id);

    threads--;
    if (!is_change(action)) {
        if (is_shown && result->code == 0)
            take_addition(view, result);
        else if (is_shown && action->kind == ACTION_READ_BODY)
            view_say(view, STYLE_BAD, "Cannot read the rest of the body: %s", result->message);
        return;
    }
    changes--;
    report(view, result);
    if (is_shown)
        view->waiting.is_answering = false;
    if (id && result->code == 0) {
        model_forget_request(view->model, id);
        string_set(&view->answered_sandbox_id, action->sandbox_id);
    }
    if (is_shown && result->code == 0)
        view_choose_request(view, NULL);
    if (action->kind == ACTION_GRANT && result->code == 0)
        mark_granted(view, action);
    poller_tell(NEWS_SANDBOXES | NEWS_REQUESTS);
}
