#include "workers/relay/secrets/scrubber.h"

#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "workers/relay/secrets/scrubber_search.h"

struct scrubber {
    struct stage stage;
    char *held; /* as it came, so that it is searched for the secrets of the next call */
    size_t held_size;
    char *output; /* of the last call, unless that was its input */
};

/*
 * Replaces the matches that start before `ready`, from which on a pattern may be unfinished. If one
 * reaches past that place, another is found. Returns the place.
 */
static size_t replace(char *text, size_t size, const struct matches *matches, size_t ready)
{
    size_t done = 0;

    for (size_t i = 0; i < matches->count && matches->all[i].start < ready; i++) {
        const struct match match = matches->all[i];
        const size_t end = match.start + match.pattern->length;

        if (match.start < done)
            continue;

        const size_t next_ready =
            end > ready ? end + search_unfinished(text + end, size - end) : ready;

        pattern_replace(match.pattern, text + match.start,
                        match.start > done ? text + match.start - 1 : NULL,
                        end < size ? text + end : NULL);
        done = end;
        ready = next_ready;
    }
    return ready;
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
    if (scrubber->held) {
        scrubber->output = join(scrubber->held, scrubber->held_size, *bytes);
        *bytes = (struct span){scrubber->output, scrubber->held_size + bytes->size};
        free(TAKE_PTR(scrubber->held));
    }

    size_t ready = is_last ? bytes->size : search_unfinished(bytes->data, bytes->size);

    if (ready)
        search_matches(&matches, bytes->data, bytes->size);
    if (matches.count) {
        if (!scrubber->output)
            bytes->data = scrubber->output = join(NULL, 0, *bytes);
        ready = replace(scrubber->output, bytes->size, &matches, ready);
        free(matches.all);
    }
    scrubber->held_size = bytes->size - ready;
    if (scrubber->held_size)
        scrubber->held = join(NULL, 0, (struct span){bytes->data + ready, scrubber->held_size});
    bytes->size = ready;
    return NULL;
}

static void free_scrubber(struct stage *stage)
{
    struct scrubber *scrubber = (struct scrubber *)stage;

    free(scrubber->held);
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
    replace(text, length, &matches, length);
    free(matches.all);
    return true;
}
