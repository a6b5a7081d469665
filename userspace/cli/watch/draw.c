#include "cli/watch/draw.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "cli/held_view.h"
#include "cli/watch/format.h"
#include "cli/watch/keys.h"
#include "cli/watch/tables.h"
#include "events/text.h"

#define LEAST_COLUMNS 30
#define LEAST_ROWS 8
#define INDENT 2
#define MOST_MESSAGE_ROWS 3
/* The marked sandbox and its heading. */
#define LEAST_LIST_ROWS 2
/* From this height on, a blank row parts the lists. */
#define AIRY_ROWS 17

/* The rows that are still free, from `top` to before `end`. */
struct area {
    int top, end;
};

static int height_of(struct area area)
{
    return area.end - area.top;
}

static struct page blank_page(void)
{
    return (struct page){.width = terminal_columns() - INDENT - 1};
}

static void draw_page(const struct page *page, int first, struct area area)
{
    for (int i = first, row = area.top; i < page->count && row < area.end; i++, row++) {
        const struct row *each = &page->rows[i];
        const int column =
            terminal_put(row, INDENT, STYLE_WARNING, each->is_quoted ? PAGE_MARGIN : "");

        terminal_put(row, column, each->style, each->text);
    }
}

static void draw_bar(int row, enum style style, const char *left, const char *right)
{
    const int room = terminal_columns() - INDENT - 1;
    const bool has_right = (int)(strlen(left) + strlen(right)) < room;
    AUTO_FREE char *fitted = format_start(left, room);

    terminal_fill(row, style);
    terminal_put(row, INDENT, style, fitted);
    if (has_right)
        terminal_put(row, terminal_columns() - 1 - (int)strlen(right), style, right);
}

static char *overview(const struct view *view)
{
    uint64_t up = 0, down = 0;
    int running = 0;

    for (const struct watched *each = view->model->sandboxes; each; each = each->hh.next) {
        running += each->state && !each->has_ended;
        up += each->meter.send_rate;
        down += each->meter.receive_rate;
    }
    if (*view->filter)
        return xasprintf("%d running, %d match%s '%s'", running, view->sandbox_count,
                         view->sandbox_count == 1 ? "es" : "", view->filter);
    return xasprintf("%d running, up %s/s, down %s/s", running, up ? format_bytes(up).text : "0 B",
                     down ? format_bytes(down).text : "0 B");
}

static void draw_title(const struct view *view)
{
    const struct model *model = view->model;
    AUTO_FREE char *waiting = xasprintf(" %zu WAITING ", model->waiting);

    if (model->outage && (model->sandboxes || !model->is_absent) && model->has_listed) {
        AUTO_FREE char *stale = xasprintf(
            "STALE for %s: the daemon is not answering. Trying again",
            format_seconds((clock_ns(CLOCK_BOOTTIME) - model->contact_ns) / NS_PER_SECOND).text);

        draw_bar(0, STYLE_ALARM, stale, "");
    } else if (model->missing) {
        draw_bar(0, STYLE_ALARM, model->missing, "");
    } else {
        AUTO_FREE char *text = overview(view);
        const int column = terminal_put(0, INDENT, STYLE_BOLD, "egressctl watch") + 3;
        const int room =
            terminal_columns() - column - (model->waiting ? (int)strlen(waiting) : 0) - 1;
        AUTO_FREE char *fitted = format_start(text, MAX(room, 0));

        terminal_put(0, column, STYLE_DIM, fitted);
    }
    if (model->waiting)
        terminal_put(0, MAX(terminal_columns() - (int)strlen(waiting), 0), STYLE_WAITING, waiting);
}

/* Those that do not fit are left out, and `?` lists them. */
static void draw_hints(const struct view *view, int row)
{
    const struct hints hints = keys_hints(view);
    const bool has_help = view->mode == MODE_LISTS;
    const int end = terminal_columns() - (has_help ? (int)strlen("? keys  ") : 0);
    int column = INDENT;

    for (int i = 0; i < hints.count; i++) {
        const struct hint *hint = &hints.items[i];

        if (column + (int)(strlen(hint->key) + 1 + strlen(hint->text)) >= end)
            break;
        column = terminal_put(row, column, STYLE_KEY, hint->key) + 1;
        column = terminal_put(row, column, STYLE_PLAIN, hint->text) + 2;
    }
    if (has_help)
        terminal_put(row, terminal_put(row, column, STYLE_KEY, "?") + 1, STYLE_PLAIN, "keys");
}

static void draw_message(const struct view *view, struct area *area)
{
    const struct watched *sandbox = model_sandbox(view->model, view->sandbox_id);
    CLEANUP(page_clear) struct page page = blank_page();

    if (view->mode == MODE_FILTER)
        page_say(&page, STYLE_BOLD, "Filter by name or label: %s_", view->filter);
    else if (view->mode == MODE_UNLOCK && sandbox)
        page_say(&page, STYLE_WARNING, "Unlock %s, so that its policy applies again?",
                 sandbox->name);
    else
        page_say(&page, view->message_style, "%s", view->message ?: "");

    const int height = MIN(page.count, terminal_rows() < AIRY_ROWS ? 2 : MOST_MESSAGE_ROWS);

    area->end -= height;
    draw_page(&page, 0, (struct area){area->end, area->end + height});
    if (height < page.count)
        terminal_put(area->end + height - 1, terminal_columns() - 4, view->message_style, "...");
}

static void draw_request_bar(const struct view *view, int row)
{
    const json_t *request = view->waiting.request;
    AUTO_FREE char *name = format_ends(view_asker(view), terminal_columns() / 3);
    AUTO_FREE char *origin = text_escape(json_text(request, "origin"));
    AUTO_FREE char *left =
        view->waiting.gone_ns
            ? xasprintf("GONE: this request of %s no longer waits", name)
            : xasprintf("WAITING %d/%zu: %s asks to %s", MAX(view_request_index(view), 0) + 1,
                        MAX(view->model->waiting, 1), name,
                        held_view_applies(request) ? "send" : "reach");
    AUTO_FREE char *right =
        xasprintf("%s, %s left", basename(origin),
                  format_seconds(clock_seconds_until(view->waiting.expires_ns)).text);

    draw_bar(row, view->waiting.gone_ns && !view->model->waiting ? STYLE_HEADING : STYLE_WAITING,
             left, view->waiting.gone_ns ? "" : right);
}

static void draw_request(struct view *view, struct area *area)
{
    const int room = height_of(*area) - 1 - (height_of(*area) > LEAST_ROWS ? LEAST_LIST_ROWS : 0);
    CLEANUP(page_clear) struct page page = blank_page();

    /* The cursor stays on one that is gone, but it takes no room until another waits. */
    if (!view->waiting.request || (view->waiting.gone_ns && !view->model->waiting))
        return;
    if (view->waiting.gone_ns)
        page_say(&page, STYLE_WARNING, "%zu other%s. Press n to read the next",
                 view->model->waiting, view->model->waiting == 1 ? " waits" : "s wait");
    else
        page_request_brief(&page, view->waiting.request, view_terms(view),
                           height_of(*area) * 2 / 5);

    const int height = MIN(page.count, room);
    const struct area rows = {area->end - height, area->end};

    area->end = rows.top - 1;
    draw_request_bar(view, area->end);
    area->end -= height_of(*area) >= AIRY_ROWS;
    draw_page(&page, 0, rows);
    if (height < page.count)
        draw_bar(rows.end - 1, STYLE_WARNING, "CUT OFF here; press v to read and answer it", "");
    view->is_shown[TARGET_REQUEST_HEAD] = !view->waiting.gone_ns;
    view->is_shown[TARGET_REQUEST] = !view->waiting.gone_ns && height >= page.essential;
}

static void draw_offer(struct view *view, struct area *area)
{
    CLEANUP(page_clear) struct page page = blank_page();

    if (view_can_grant(view))
        page_offer(&page, view->denial, view->options->seconds);
    if (!page.count || page.count > height_of(*area) - 2)
        return;
    area->end -= page.count;
    draw_page(&page, 0, (struct area){area->end, area->end + page.count});
    view->is_shown[TARGET_DENIAL] = view->mode == MODE_LISTS;
}

static void draw_welcome(const struct view *view, struct area area)
{
    const struct watch_options *options = view->options;
    CLEANUP(page_clear) struct page page = blank_page();

    page_say(&page, STYLE_PLAIN, "%s", "");
    if (*view->filter)
        page_say(&page, STYLE_BOLD, "No sandbox matches the filter.");
    else if (options->name)
        page_say(&page, STYLE_BOLD, "Waiting for a sandbox named '%s'.", options->name);
    else
        page_say(&page, STYLE_BOLD, "No sandbox%s is running.",
                 options->labels.count ? " with those labels" : "");
    if (!*view->filter && !options->is_remote) {
        page_say(&page, STYLE_PLAIN, "Start one in another terminal, and it appears here:");
        page_say(&page, STYLE_PLAIN, "%s", "");
        page_say(&page, STYLE_KEY, "  egressctl run --name %s --ask '*' -- COMMAND",
                 options->name ?: "agent");
    }
    if (view->model->outage) {
        page_say(&page, STYLE_PLAIN, "%s", "");
        page_say(&page, STYLE_DIM, "%s",
                 view->model->is_absent ? "No daemon runs yet. The first sandbox starts it."
                                        : view->model->outage);
    }
    if (view->model->has_listed || view->model->outage || *view->filter)
        draw_page(&page, 0, area);
    else
        terminal_put(area.top + 1, INDENT, STYLE_DIM, "Asking the daemon...");
}

/* Each list gets what it needs up to a share, and the activity gets the rest. */
static void draw_lists(struct view *view, struct area area)
{
    const int room = height_of(area), gap = room >= AIRY_ROWS;
    const int sandboxes = MIN(room, 1 + MIN(view->sandbox_count, MAX(room / 3, 1)));
    const int left = room - sandboxes - 2 * gap;
    const int share = view->pane == PANE_DESTINATIONS ? left : left / 2;
    const int wanted = MIN(1 + MAX(tables_destination_count(view), 1), share);
    const int destinations =
        wanted >= 2 && (left >= 6 || view->pane == PANE_DESTINATIONS) ? wanted : 0;

    tables_draw_sandboxes(view, area.top, sandboxes);
    area.top += sandboxes + gap;
    if (destinations)
        tables_draw_destinations(view, area.top, destinations);
    area.top += destinations + gap;
    draw_offer(view, &area);
    if (height_of(area) >= 2)
        tables_draw_activity(view, area.top, height_of(area));
}

static void build_page(struct view *view)
{
    if (view->page.count && view->page.width == blank_page().width)
        return;
    if (view->page.width != blank_page().width)
        view->page_seen = 0;
    page_clear(&view->page);
    view->page = blank_page();
    if (view->mode == MODE_REQUEST)
        page_request_whole(&view->page, view->waiting.request, view_terms(view),
                           view->waiting.body);
    else if (view->mode == MODE_LINE)
        page_line(&view->page, view->denial, view->options->seconds);
    else
        page_help(&view->page);
}

static void draw_cover(struct view *view, struct area area)
{
    struct scroll *scroll = &view->page_scroll;

    build_page(view);
    if (view->mode == MODE_REQUEST)
        draw_request_bar(view, area.top++);
    if (view->page.count > height_of(area))
        area.end--;
    scroll->height = height_of(area);
    scroll->top = MAX(MIN(scroll->top, view->page.count - scroll->height), 0);
    draw_page(&view->page, scroll->top, area);

    const int end = MIN(scroll->top + scroll->height, view->page.count);
    AUTO_FREE char *place = xasprintf("Rows %d-%d of %d", scroll->top + 1, end, view->page.count);

    if (view->page.count > scroll->height)
        draw_bar(area.end, STYLE_CURSOR, place, end < view->page.count ? "MORE below" : "the end");
    /* Rows that a jump has passed over were not seen. */
    if (scroll->top <= view->page_seen)
        view->page_seen = MAX(view->page_seen, end);

    const bool is_read = view->page_seen >= view->page.essential;

    view->is_shown[TARGET_REQUEST_HEAD] = view->mode == MODE_REQUEST;
    view->is_shown[TARGET_REQUEST] = view->mode == MODE_REQUEST && is_read;
    view->is_shown[TARGET_DENIAL] = view->mode == MODE_LINE && is_read;
}

static void draw_screen(struct view *view)
{
    struct area area = {1, terminal_rows() - 1};

    draw_title(view);
    draw_message(view, &area);
    if (view->mode >= MODE_REQUEST) {
        draw_cover(view, area);
    } else {
        draw_request(view, &area);
        if (view->sandbox_count && height_of(area) >= LEAST_LIST_ROWS)
            draw_lists(view, area);
        else if (!view->sandbox_count)
            draw_welcome(view, area);
    }
    for (enum target target = 0; target < TARGET_COUNT; target++)
        if (!view->is_shown[target])
            view->since_ns[target] = 0;
    draw_hints(view, terminal_rows() - 1);
}

void draw_frame(struct view *view)
{
    memset(view->is_shown, 0, sizeof(view->is_shown));
    terminal_erase();
    if (terminal_columns() >= LEAST_COLUMNS && terminal_rows() >= LEAST_ROWS) {
        draw_screen(view);
    } else {
        terminal_put(0, 0, STYLE_WAITING, view->model->waiting ? "WAITING" : "");
        terminal_put(view->model->waiting > 0, 0, STYLE_PLAIN, "Too small; q quits");
    }
    terminal_show();
    view_note_frame(view);
}
