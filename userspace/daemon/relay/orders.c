#include "daemon/relay/orders.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/inet.h"
#include "daemon/relay/proxy.h"
#include "daemon/relay/supply.h"
#include "policy/request.h"

void relay_order_setup(struct message_channel *channel, const struct sandbox *sandbox)
{
    const struct relay_config *config = &sandbox->config.relay;
    const struct relay_setup setup =
        sandbox->proxy ? sandbox->proxy->setup : (struct relay_setup){0};
    const char *texts[SETUP_TEXTS] = {
        [SETUP_CA_CERT] = config->ca_cert,         [SETUP_CA_KEY] = config->ca_key,
        [SETUP_UPSTREAM_CA] = config->upstream_ca, [SETUP_SIGN_KEY] = config->sign_key,
        [SETUP_SIGN_AGENT] = config->sign_agent,   [SETUP_NO_PROXY] = config->no_proxy};

    for (size_t use = 0; sandbox->proxy && use < PROXY_USES; use++)
        texts[SETUP_CREDENTIALS + use] = sandbox->proxy->urls[use].credentials;
    relay_send(channel, *MESSAGE_OF(RELAY_MESSAGE_SETUP, setup), texts, SETUP_TEXTS, -1);
}

void relay_order_secrets(struct message_channel *channel, const struct sandbox *sandbox)
{
    const size_t count = sandbox->config.secrets.count;

    if (!count)
        return;

    AUTO_FREE struct relay_secret *secrets = xcalloc(count, sizeof(*secrets));

    for (size_t i = 0; i < count; i++)
        secrets[i] = supply_secret(sandbox, i);

    CLEANUP(relay_secrets_wipe) struct message message = relay_secrets_pack(secrets, count);

    message_channel_queue(channel, &message);
    message_channel_flush(channel);
}

void relay_order_stand_in(struct message_channel *channel, const struct address *address,
                          const char *name)
{
    const struct relay_stand_in stand_in = {*address};

    relay_send(channel, *MESSAGE_OF(RELAY_MESSAGE_STAND_IN, stand_in), &name, 1, -1);
}

void relay_order_policy(struct message_channel *channel, const struct sandbox *sandbox,
                        const struct shared_policy *shared, const struct generation *generation)
{
    const struct grants *grants = &generation->grants;
    const struct hosts *hosts = &sandbox->state.hosts;
    const struct relay_policy head = {generation->active.generation, (uint32_t)grants->count,
                                      (uint32_t)hosts->count};
    const bool inspects = generation->policy && policy_relay_needs(generation->policy).inspects;
    AUTO_CLOSE const int packed = inspects ? store_open_policy(shared->key) : -1;
    CLEANUP(strings_clear) struct strings texts = {0};

    strings_add(&texts, shared->key);
    for (size_t i = 0; i < grants->count; i++) {
        strings_add(&texts, grants->items[i].rule);
        strings_addf(&texts, "%" PRIu64, grants->items[i].until_ns ?: (uint64_t)FOREVER);
    }
    for (size_t i = 0; i < hosts->count; i++) {
        strings_add(&texts, hosts->items[i].name);
        strings_add(&texts, inet_format(&hosts->items[i].address).text);
    }

    /* First, since a new relay takes its clients once it has a policy. */
    for (const struct learned_address *entry = generation->learned.addresses;
         entry && sandbox->slot.pinned->has_stand_ins; entry = entry->hh.next)
        if (address_is_stand_in(&entry->address))
            relay_order_stand_in(channel, &entry->address, entry->pairs->name->text);
    relay_send(channel, *MESSAGE_OF(RELAY_MESSAGE_POLICY, head), (const char *const *)texts.items,
               texts.count, packed);
}
