#include "cli/import/blocks.h"

#include "base/alloc.h"
#include "base/inet.h"
#include "cli/import/keys.h"
#include "policy/guard.h"

#define DIGITS "0123456789"

/* Host bits are dropped, as both tools do. */
static int parse_block(const char *cidr, struct prefix *prefix)
{
    AUTO_FREE char *copy = xstrdup(cidr ? cidr : "");
    char *length = copy;
    const unsigned offset = strchr(copy, ':') ? 0 : ADDRESS_V4_OFFSET_BITS;
    struct address address;

    if (inet_parse(strsep(&length, "/"), &address) < 0 ||
        (length && (!*length || length[strspn(length, DIGITS)])))
        return -EINVAL;

    const unsigned long bits = length ? strtoul(length, NULL, 10) : ADDRESS_BITS - offset;

    if (bits > ADDRESS_BITS - offset)
        return -EINVAL;
    *prefix = prefix_around(&address, offset + (unsigned)bits);
    return 0;
}

struct subtraction {
    struct import *import;
    enum import_verb verb;
    struct prefix block;
    enum address_class address_class; /* of the whole block */
    struct prefix *parts;             /* what is left of it */
    size_t part_count;
};

/*
 * A `deny` for each hole would also close what other rules open there, so the block is split.
 * `holes` are those inside `part`, in order.
 */
static void subtract(struct subtraction *job, struct prefix part, const struct prefix_node *holes,
                     size_t count)
{
    /* Halving an IPv6 block can arrive at the range in which IPv4 is held. */
    if (!prefix_contains(&job->block, &part) || !import_has_room(job->import, job->part_count))
        return;

    /* A small part would open a guarded range that the whole block leaves closed. */
    if (job->verb == IMPORT_ALLOW && guard_find(&part, false).address_class > job->address_class)
        return;
    if (count == 0)
        APPEND(job->parts, job->part_count, part);
    if (count == 0 || holes[0].prefix.bits == part.bits)
        return;

    const unsigned byte = part.bits / 8, mask = 0x80 >> part.bits % 8;
    size_t low = 0;

    while (low < count && !(holes[low].prefix.address.bytes[byte] & mask))
        low++;
    part.bits++;
    subtract(job, part, holes, low);
    part.address.bytes[byte] |= mask;
    subtract(job, part, holes + low, count - low);
}

static int parse_holes(const json_t *except, const struct prefix *block, struct prefix_set *holes)
{
    for (size_t i = 0; i < json_array_size(except); i++) {
        struct prefix hole;

        if (parse_block(json_string_value(json_array_get(except, i)), &hole) < 0 ||
            !prefix_contains(block, &hole))
            return -EINVAL;
        prefix_set_add(holes, &hole, 0);
    }
    prefix_set_seal(holes);
    return 0;
}

void blocks_import(struct import *import, enum import_verb verb, const char *cidr,
                   const json_t *except, const char *ports)
{
    CLEANUP(prefix_set_clear) struct prefix_set holes = {0};
    struct subtraction job = {.import = import, .verb = verb};

    if (parse_block(cidr, &job.block) < 0 || parse_holes(except, &job.block, &holes) < 0) {
        import_skip(import, verb, cidr ? cidr : "a block",
                    "it is not a prefix, or an exception is not a prefix inside it");
        return;
    }
    if (verb == IMPORT_ALLOW && holes.count == 0 &&
        (job.block.bits == 0 || strcmp(cidr, "0.0.0.0/0") == 0))
        import_skip(import, verb, "the private addresses in a /0", "add `allow @private` for them");
    job.address_class = guard_find(&job.block, false).address_class;
    subtract(&job, job.block, holes.nodes, holes.count);
    for (size_t i = 0; i < job.part_count && !import->excess; i++)
        import_rule(import, verb, prefix_format(&job.parts[i]).text, ports);
    free(job.parts);
}

void blocks_import_item(struct import *import, enum import_verb verb, const json_t *item,
                        const char *ports)
{
    static const struct key keys[] = {{"cidr", KEY_TEXT}, {"except", KEY_LIST}, {0}};

    if (keys_check_item(import, verb, item, keys))
        blocks_import(import, verb, json_text(item, "cidr"), json_object_get(item, "except"),
                      ports);
}

void blocks_import_everywhere(struct import *import, enum import_verb verb, const char *ports)
{
    import_rule(import, verb, "0.0.0.0/0", ports);
    import_rule(import, verb, "::/0", ports);
    if (verb == IMPORT_ALLOW)
        import_class(import, verb, "@private", ports);
}

void blocks_add_lookups(struct import *import, bool resolves_all)
{
    if (import->has_address_allow && resolves_all)
        import_class(import, IMPORT_ALLOW, "@internet", "udp 53");
    else if (import->has_address_allow)
        import_skip(import, IMPORT_ALLOW, "lookups",
                    "address rules allow none; allow each name, or `@internet udp 53` for all");
}
