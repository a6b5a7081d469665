#include "workers/relay/secrets/scrubber.h"

#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "workers/relay/secrets/scrubber_search.h"

struct scrubber {
    struct stage stage;
    char *tail; /* as it came, so that it is searched for the secrets of the next call */
    size_t tail_size;
    size_t tail_sent; /* how much of it has gone on */
    char *output;     /* of the last call, unless that was its input */
};

/* Replaces the matches that start before `tail`, and moves that if one reaches into it. */
static void replace(char *text, size_t size, const struct matches *matches, struct unfinished *tail)
{
    const struct match *const last = matches->all + matches->count;
    size_t done = 0;

    for (const struct match *match = matches->all; match < last && match->start < tail->start;) {
        const struct pattern *pattern = match->pattern;
        const size_t start = match->start, end = start + pattern->length;

        if (end > tail->start)
            *tail = search_unfinished(text, end, size);

        /* The digit that it shares with what follows may yet turn out to start another. */
        if (pattern->after.mask && end == tail->start && end < size) {
            *tail = (struct unfinished){.start = start};
            return;
        }
        while (match < last && match->start < end)
            match++;

        const bool has_after = end < size && (match == last || match->start > end);

        pattern_replace(pattern, text + start, start > done ? text + start - 1 : NULL,
                        has_after ? text + end : NULL);
        done = end;
    }
}

static char *join(const char *first, size_t first_size, struct span second)
{
    char *joined = xreallocarray(NULL, first_size + second.size, 1);

    if (first_size)
        memcpy(joined, first, first_size);
    if (second.size)
        memcpy(joined + first_size, second.data, second.size);
    return joined;
}

static const char *pass(struct stage *stage, struct span *bytes, bool is_last)
{
    struct scrubber *scrubber = (struct scrubber *)stage;
    struct matches matches = {0};

    free(TAKE_PTR(scrubber->output));
    if (scrubber->tail) {
        scrubber->output = join(scrubber->tail, scrubber->tail_size, *bytes);
        *bytes = (struct span){scrubber->output, scrubber->tail_size + bytes->size};
        free(TAKE_PTR(scrubber->tail));
    }

    const size_t size = bytes->size, sent = scrubber->tail_sent;
    struct unfinished tail = search_unfinished(bytes->data, is_last ? size : 0, size);

    if (tail.start)
        search_matches(&matches, bytes->data, size);
    if (matches.count) {
        if (!scrubber->output)
            bytes->data = scrubber->output = join(NULL, 0, *bytes);
        replace(scrubber->output, size, &matches, &tail);
        free(matches.all);
    }

    const size_t end = tail.is_public ? size : MAX(tail.start, sent);

    scrubber->tail_size = size - tail.start;
    scrubber->tail_sent = end - tail.start;
    if (scrubber->tail_size)
        scrubber->tail = join(NULL, 0, (struct span){bytes->data + tail.start, size - tail.start});
    *bytes = (struct span){bytes->data + sent, end - sent};
    return NULL;
}

static void free_scrubber(struct stage *stage)
{
    struct scrubber *scrubber = (struct scrubber *)stage;

    free(scrubber->tail);
    free(scrubber->output);
    free(scrubber);
}

struct stage *scrubber_open(void)
{
    struct scrubber *scrubber = xcalloc(1, sizeof(*scrubber));

    scrubber->stage = (struct stage){.pass = pass, .free = free_scrubber};
    return &scrubber->stage;
}

bool scrubber_scrub(char *text, size_t length)
{
    struct matches matches = {0};

    search_matches(&matches, text, length);
    if (!matches.count)
        return false;
    replace(text, length, &matches, &(struct unfinished){.start = length});
    free(matches.all);
    return true;
}
