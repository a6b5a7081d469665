#include "daemon/lookups/reports.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/dns_name.h"

#define WINDOW_US 400000

/* How long a withheld address waits for the answer of the other family: a client's five seconds. */
#define PENDING_WINDOWS 13

/* A decision that was made lately. */
struct lookup_entry {
    struct lookup_report report; /* owns its name and its address */
    size_t stem;     /* of a search expansion: the length of the allowed name that begins it */
    uint64_t unsent; /* how often it was made since it was last logged */
    uint64_t time;   /* of the first of those */
    uint64_t last_time;
    bool is_held;  /* waits to see whether it was a search expansion of another denied name */
    bool is_fresh; /* made in this window */
    unsigned windows_to_wait; /* of a withheld address, for the answer of the other family */
};

static void emit(const struct lookup_reports *reports, struct lookup_entry *entry)
{
    static const char *const marks[] = {
        [LOOKUP_SEARCH_SUFFIX] = "search-suffix",
        [LOOKUP_REVERSE] = "reverse-lookup",
        [LOOKUP_QUERY_TYPE] = "query-type",
        [LOOKUP_SPARE_ADDRESS] = "spare-address",
    };
    const struct lookup_report *report = &entry->report;
    const struct dns_type_text type = dns_type_format(report->type);
    struct record record = {
        .type = RECORD_DECISION,
        .time = entry->time,
        .last_time = entry->last_time,
        .verdict = report->verdict,
        .reason = report->reason,
        .layer = LAYER_DNS,
        .address = report->address,
        .name = *report->name ? report->name : NULL,
        .query_type = *report->name ? type.text : NULL,
        .count = TAKE(entry->unsent, 0),
        .incidental = marks[report->incidental],
    };

    memcpy(record.request_id, report->request_id, sizeof(record.request_id));
    entry->is_held = false;
    entry->windows_to_wait = 0;
    if (record.count)
        reports->owner->report(reports->owner->context, &record, report->rule);
}

/* Logs the entries' counts, and keeps those that are still in use if `keep_fresh`. */
static void sweep(struct lookup_reports *reports, bool keep_fresh)
{
    size_t kept = 0;

    for (size_t i = 0; i < reports->count; i++) {
        struct lookup_entry entry = reports->entries[i];

        if (keep_fresh && entry.windows_to_wait) {
            entry.windows_to_wait--;
            reports->entries[kept++] = entry;
            continue;
        }

        const bool stays = keep_fresh && TAKE(entry.is_fresh, false);

        if (!stays || !entry.is_held)
            emit(reports, &entry);
        if (stays) {
            entry.is_held = false;
            reports->entries[kept++] = entry;
        } else {
            free((void *)entry.report.name);
            free((void *)entry.report.address);
        }
    }
    reports->count = kept;
    if (!kept) {
        free(TAKE_PTR(reports->entries));
        if (reports->timer)
            event_free(TAKE_PTR(reports->timer));
    }
}

static void on_window_over(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    sweep(context, true);
}

static void count(struct lookup_entry *entry, const struct lookup_report *report)
{
    entry->last_time = clock_ns(CLOCK_REALTIME);
    if (!entry->unsent)
        entry->time = entry->last_time;
    entry->unsent += 1 + report->merged;
    entry->is_fresh = true;
}

static bool is_same(const struct lookup_entry *entry, const struct lookup_report *report,
                    size_t stem)
{
    const struct lookup_report *old = &entry->report;

    if (old->verdict != report->verdict || old->reason != report->reason ||
        old->incidental != report->incidental || entry->stem != stem)
        return false;
    if (stem)
        return strncmp(old->name, report->name, stem) == 0;
    if (old->type != report->type || !old->address != !report->address)
        return false;
    return strcmp(old->name, report->name) == 0 &&
           (!old->address || address_equal(old->address, report->address));
}

static struct lookup_entry *find(const struct lookup_reports *reports,
                                 const struct lookup_report *report, size_t stem)
{
    for (size_t i = 0; i < reports->count; i++)
        if (is_same(&reports->entries[i], report, stem))
            return &reports->entries[i];
    return NULL;
}

static struct lookup_entry *append(struct lookup_reports *reports,
                                   const struct lookup_report *report, size_t stem)
{
    static const struct timeval window = {.tv_usec = WINDOW_US};
    struct lookup_entry entry = {.report = *report, .stem = stem};

    entry.report.name = xstrdup(report->name);
    if (report->address)
        entry.report.address =
            memcpy(xcalloc(1, sizeof(struct address)), report->address, sizeof(struct address));
    if (!reports->timer) {
        reports->timer = event_new(reports->loop, -1, EV_PERSIST, on_window_over, reports);
        if (reports->timer)
            event_add(reports->timer, &window);
    }
    APPEND(reports->entries, reports->count, entry);
    return &reports->entries[reports->count - 1];
}

/* Counts the decision. Returns its entry if that is new, for the caller to log or to hold. */
static struct lookup_entry *tally(struct lookup_reports *reports,
                                  const struct lookup_report *report, size_t stem)
{
    struct lookup_entry *entry = find(reports, report, stem);

    if (!entry && reports->count < LOOKUP_REPORTS_MAX) {
        entry = append(reports, report, stem);
        count(entry, report);
        return entry;
    }
    if (!entry) {
        const struct lookup_report nameless = {.verdict = report->verdict,
                                               .reason = report->reason,
                                               .rule = POLICY_NO_RULE,
                                               .name = "",
                                               .incidental = report->incidental};

        entry = find(reports, &nameless, 0);
        if (!entry)
            entry = append(reports, &nameless, 0);
    }
    count(entry, report);
    return NULL;
}

void lookup_reports_add(struct lookup_reports *reports, const struct lookup_report *report)
{
    if (report->reason == REASON_OK && !known_names_add(&reports->known, report->name))
        return;

    struct lookup_entry *entry = tally(reports, report, 0);

    if (entry)
        emit(reports, entry);
}

static enum lookup_family family_of(uint16_t type)
{
    return type == DNS_TYPE_AAAA ? LOOKUP_IPV6 : LOOKUP_IPV4;
}

void lookup_reports_note_yield(struct lookup_reports *reports, const char *name, uint16_t type,
                               enum lookup_yield yield)
{
    struct known_name *known = known_names_find(reports->known, name);

    if (!known || (type != DNS_TYPE_A && type != DNS_TYPE_AAAA))
        return;
    if (yield != LOOKUP_PENDING || known->yields[family_of(type)] != LOOKUP_USABLE)
        known->yields[family_of(type)] = yield;
    for (size_t i = 0; i < reports->count; i++) {
        struct lookup_entry *entry = &reports->entries[i];

        if (!entry->windows_to_wait || entry->report.type == type ||
            strcmp(entry->report.name, name) != 0)
            continue;
        if (yield == LOOKUP_USABLE)
            entry->report.incidental = LOOKUP_SPARE_ADDRESS;
        if (yield == LOOKUP_PENDING)
            entry->windows_to_wait = PENDING_WINDOWS;
        else
            emit(reports, entry);
    }
}

/* Some clients ask for IPv6 first, and for IPv4 once they have that answer. */
static unsigned windows_to_wait(const struct known_name *known, enum lookup_family family)
{
    const enum lookup_yield other =
        known->yields[family == LOOKUP_IPV4 ? LOOKUP_IPV6 : LOOKUP_IPV4];

    if (other == LOOKUP_PENDING)
        return PENDING_WINDOWS;
    return other == LOOKUP_NOT_ASKED && family == LOOKUP_IPV6;
}

void lookup_reports_add_withheld(struct lookup_reports *reports, struct lookup_report report)
{
    const struct known_name *known = known_names_find(reports->known, report.name);

    if (known && (known->yields[LOOKUP_IPV4] == LOOKUP_USABLE ||
                  known->yields[LOOKUP_IPV6] == LOOKUP_USABLE))
        report.incidental = LOOKUP_SPARE_ADDRESS;

    struct lookup_entry *entry = tally(reports, &report, 0);

    if (entry && known && !report.incidental)
        entry->windows_to_wait = windows_to_wait(known, family_of(report.type));
    if (entry && !entry->windows_to_wait)
        emit(reports, entry);
}

/*
 * The next way to read `name` as STEM.DOMAIN: the stem's length, or 0. `cursor` starts at 0. A stem
 * of one label does not count, since there the expansion is the name that the user meant.
 */
static size_t next_stem(const struct lookup_reports *reports, const char *name, size_t *cursor)
{
    const struct dns_resolv_conf *host = reports->search[0];
    const struct dns_resolv_conf *own = reports->search[1];

    while (*cursor < host->search_count + own->search_count) {
        const size_t i = (*cursor)++;
        const size_t stem = dns_name_stem(
            name, i < host->search_count ? host->search[i] : own->search[i - host->search_count]);

        if (memchr(name, '.', stem))
            return stem;
    }
    return 0;
}

bool lookup_reports_is_expansion(const struct lookup_reports *reports, const char *name)
{
    size_t cursor = 0;

    return next_stem(reports, name, &cursor);
}

/* Whether `longer` is the lookup `shorter`, tried again with a search domain. */
static bool expands(const struct lookup_reports *reports, const struct lookup_report *longer,
                    const struct lookup_report *shorter)
{
    const size_t length = strlen(shorter->name);
    size_t cursor = 0;

    if (longer->verdict != shorter->verdict || longer->type != shorter->type || shorter->address ||
        strncmp(longer->name, shorter->name, length) != 0)
        return false;
    for (size_t stem; (stem = next_stem(reports, longer->name, &cursor));)
        if (stem == length)
            return true;
    return false;
}

static size_t find_allowed_stem(const struct lookup_reports *reports, const char *name,
                                const struct policy *policy)
{
    char text[NAME_SIZE];
    size_t cursor = 0;

    for (size_t stem; policy && (stem = next_stem(reports, name, &cursor));) {
        snprintf(text, sizeof(text), "%.*s", (int)stem, name);
        if (policy_decide_lookup(policy, text).allowed)
            return stem;
    }
    return 0;
}

/* With ndots:1 the expansions follow the name. */
static bool fold_into_stem(struct lookup_reports *reports, const struct lookup_report *report)
{
    for (size_t i = 0; i < reports->count; i++) {
        struct lookup_entry *entry = &reports->entries[i];

        if (!entry->is_held && expands(reports, report, &entry->report)) {
            count(entry, report);
            return true;
        }
    }
    return false;
}

/* With ndots:5 they come first. */
static void absorb_expansions(struct lookup_reports *reports, struct lookup_entry *stem)
{
    for (size_t i = 0; i < reports->count; i++) {
        struct lookup_entry *entry = &reports->entries[i];

        if (entry->unsent && !entry->stem && expands(reports, &entry->report, &stem->report))
            stem->unsent += TAKE(entry->unsent, 0);
    }
}

void lookup_reports_add_denied(struct lookup_reports *reports, struct lookup_report report,
                               const struct policy *policy)
{
    const bool may_be_expansion = lookup_reports_is_expansion(reports, report.name);
    const size_t stem = find_allowed_stem(reports, report.name, policy);

    if (stem)
        report.incidental = LOOKUP_SEARCH_SUFFIX;
    else if (dns_name_is_reverse(report.name))
        report.incidental = LOOKUP_REVERSE;
    else if (may_be_expansion && fold_into_stem(reports, &report))
        return;

    struct lookup_entry *entry = tally(reports, &report, stem);

    if (!entry)
        return;
    entry->is_held = may_be_expansion;
    if (!entry->is_held) {
        absorb_expansions(reports, entry);
        emit(reports, entry);
    }
}

void lookup_reports_reset(struct lookup_reports *reports)
{
    sweep(reports, false);
    known_names_clear(&reports->known);
}
