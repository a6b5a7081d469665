#include "cli/watch/screen.h"

#include <poll.h>
#include <signal.h>

#include "base/clock.h"
#include "cli/request.h"
#include "cli/watch/actions.h"
#include "cli/watch/draw.h"
#include "cli/watch/follower.h"
#include "cli/watch/keys.h"
#include "cli/watch/poller.h"
#include "events/text.h"

/* Updates are drawn at most this often. A key is drawn at once. */
#define FRAME_MS 100
/* For the clocks on the screen. */
#define TICK_MS 1000
/* How long updates may keep a key waiting. */
#define UPDATES_NS (5 * NS_PER_MS)
#define BELL_NS (10 * NS_PER_SECOND)
/* For an action that is under way when the person quits. */
#define LAST_RESULT_MS 2000

enum {
    WAIT_KEYS,
    WAIT_SIGNALS,
    WAIT_INBOX,
    WAIT_COUNT
};

static int take_update(struct view *view, const struct update *update, struct error *error)
{
    /* Someone who may not use the API at all is told so, and not left to wait. */
    if (update->kind == UPDATE_OUTAGE && !view->model->has_listed &&
        (update->code == -EACCES || update->code == -EPERM || update->code == -EINVAL))
        return error_set(error, update->code, "%s", update->message);
    if (update->kind == UPDATE_RESULT)
        actions_take_result(view, update);

    else if (update->kind == UPDATE_NO_EVENTS && !api_is_unanswered(update->code))
        view_say(view, STYLE_BAD, "The activity is STALE: %s", update->message);
    else
        model_apply(view->model, update);
    return 0;
}

/* Returns 1 if there may be more. */
static int take_updates(struct view *view, struct error *error)
{
    const uint64_t end = clock_ns(CLOCK_MONOTONIC) + UPDATES_NS;

    while (clock_ns(CLOCK_MONOTONIC) < end) {
        CLEANUP(inbox_freep) struct update *update = inbox_take();
        const int result = update ? take_update(view, update, error) : 0;

        if (!update || result < 0)
            return result;
    }
    return 1;
}

static void ring_for_new(const struct model *model)
{
    static uint64_t rung_ns;
    static size_t before;
    const uint64_t now = clock_ns(CLOCK_BOOTTIME);

    if (TAKE(before, model->waiting) < model->waiting && now - rung_ns > BELL_NS) {
        rung_ns = now;
        terminal_ring();
    }
}

static void show(struct view *view)
{
    model_prune(view->model);
    view_refresh(view);
    ring_for_new(view->model);
    draw_frame(view);
    poller_choose(view->sandbox_id);
    actions_complete_request(view);
}

/* The keys for it appear once it is steady. */
static bool is_settling(const struct view *view)
{
    for (enum target target = 0; target < TARGET_COUNT; target++)
        if (view->is_shown[target] && !view_is_steady(view, target))
            return true;
    return false;
}

static void await_work(struct pollfd fds[WAIT_COUNT], bool has_more, bool is_soon)
{
    fds[WAIT_INBOX].revents = 0;
    if (poll(fds, WAIT_INBOX, has_more ? FRAME_MS / 10 : FRAME_MS) == 0 && !is_soon)
        poll(fds, WAIT_COUNT, TICK_MS - FRAME_MS);
}

/* Keys come before updates, so that a key meets the very model that was last drawn. */
static int run(struct view *view, struct pollfd fds[WAIT_COUNT], struct error *error)
{
    for (int result = 0; result >= 0; result = take_updates(view, error)) {
        const uint64_t now = clock_ns(CLOCK_BOOTTIME);

        /* A key can be read long after it was typed, if this process is held up. */
        if (poll(&fds[WAIT_KEYS], 1, 0) == 0)
            view->keyless_ns = now;
        show(view);
        await_work(fds, result > 0, is_settling(view));
        if (fds[WAIT_SIGNALS].revents) {
            const int signal = terminal_take_signal();

            if (signal)
                terminal_die(signal);
            view_unsettle(view);
        } else if (fds[WAIT_KEYS].revents & ~POLLIN) {
            terminal_die(SIGHUP);
        } else if (fds[WAIT_KEYS].revents && !keys_take(view)) {
            return 0;
        }
    }
    return -EIO;
}

static void report_last_results(struct view *view, struct pollfd *inbox)
{
    const uint64_t end = clock_ns(CLOCK_MONOTONIC) + LAST_RESULT_MS * NS_PER_MS;

    while (actions_under_way() && clock_ns(CLOCK_MONOTONIC) < end) {
        const int before = actions_under_way();
        CLEANUP(inbox_freep) struct update *update = inbox_take();

        if (!update)
            poll(inbox, 1, FRAME_MS);
        else if (update->kind == UPDATE_RESULT)
            actions_take_result(view, update);

        AUTO_FREE char *message = text_escape(view->message);

        if (actions_under_way() < before)
            log_message("%s", message);
    }
    if (actions_under_way())
        log_message("the daemon has not answered the last action, which may still take effect");
}

static int watch(struct view *view, struct source *source, struct error *error)
{
    struct pollfd fds[WAIT_COUNT] = {
        [WAIT_KEYS] = {STDIN_FILENO, POLLIN, 0},
        [WAIT_SIGNALS] = {terminal_open(error), POLLIN, 0},
        [WAIT_INBOX] = {inbox_open(), POLLIN, 0},
    };

    if (fds[WAIT_SIGNALS].fd < 0)
        return fds[WAIT_SIGNALS].fd;
    actions_open(source);

    int result = fds[WAIT_INBOX].fd < 0 ? fds[WAIT_INBOX].fd : poller_start(source) ?: follower_start(source);

    if (result == 0 && source->start)
        result = source->start(source);
    result = result < 0 ? error_errno(error, result, "cannot start") : run(view, fds, error);
    terminal_close();
    report_last_results(view, &fds[WAIT_INBOX]);
    return result;
}

int screen_run(const struct watch_options *options, struct source *source)
{
    static struct model model;
    static struct view view = {.model = &model};
    struct error error;

    view.options = options;

    const int result = watch(&view, source, &error);
    return result < 0 ? request_failed(result, &error) : EXIT_DONE;
}
