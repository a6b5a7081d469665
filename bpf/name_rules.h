/* What name rules say about a name on the wire, where an address rule has opened the way. */
#pragma once

#include "hello.h"
#include "judge.h"
#include "name_hash.h"

/* The stricter of `action` and what the entry for this hash says about the port. */
VERIFIED_ONCE __u32 name_rule_action(__u32 table, __u64 hash, const struct destination *to,
                                     __u32 action)
{
    const struct name_rule_key key = {KEY_BITS(struct name_rule_key), table, hash};
    const __u32 *port_class = bpf_map_lookup_elem(&name_rules, &key);
    const struct port_value *port = port_class && to ? port_lookup(*port_class, to) : NULL;

    return port && action != ACTION_DENY ? port->action : action;
}

/* HTTP clients put an address in `Host`, and that is no name. */
static __always_inline bool is_address_literal(const struct hello *hello)
{
    const char first = hello->key.name[0], last = hello->key.name[(__u8)(hello->name_length - 1)];

    return first == '[' || (http_is_digit(first) && http_is_digit(last));
}

/* ACTION_DENY, ACTION_ASK for a name that passes only if it was looked up, or ACTION_NONE. */
static __always_inline enum action name_rules_action(__u32 table, const struct hello *hello,
                                                     const struct destination *to)
{
    __u64 hash = NAME_HASH_START;
    __u32 action = ACTION_NONE;

    if (!is_address_literal(hello))
        action = name_rule_action(table, name_hash_below(hash), to, action);

#pragma nounroll
    for (int i = MAX_NAME_LENGTH - 1; i >= 0; i--) {
        const char byte = hello->key.name[i];

        if (byte)
            hash = name_hash_add(hash, byte);
        if (byte == '.')
            action = name_rule_action(table, hash, to, action);
    }
    return name_rule_action(table, hash, to, action);
}

VERIFIED_ONCE bool lookup_opened(__u32 generation, __u32 name, const struct destination *to)
{
    const struct learned_value *pair = to ? learned_lookup(generation, to, name) : NULL;

    return pair && is_open_to_names(port_lookup(pair->ports, to));
}

/* For a hello whose name has this id. `place` is an enum name_rules_place, and `view` the
 * sandbox's. */
VERIFIED_ONCE enum reason judge_name_rules(__u64 view, __u32 place, const struct destination *to,
                                           const struct hello *hello, __u32 name)
{
    const union active_policy active = {.word = view};

    if (!hello)
        return REASON_NO_RESOURCES;

    const enum action action = name_rules_action(
        place == NAME_RULES_IN_TABLE ? active.table : active.generation, hello, to);

    if (action == ACTION_DENY)
        return REASON_DENY_RULE;
    return action == ACTION_NONE || lookup_opened(active.generation, name, to) ? REASON_OK
                                                                               : REASON_WRONG_NAME;
}
