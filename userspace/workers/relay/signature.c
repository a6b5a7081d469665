#include "workers/relay/signature.h"

#include <string.h>

#include "base/alloc.h"
#include "workers/relay/signature_agent.h"
#include "workers/relay/signature_key.h"

/* Whoever sees a signature can repeat it to that authority for so long. */
#define LIFETIME_SECONDS 60

#define RECENT_COUNT 8

/* Ed25519 is deterministic, so for the rest of its second a signature is what a new one would be.
 */
struct recent {
    char *authority;
    time_t second;
    struct signature signature;
};

static struct {
    struct signature_key key;
    struct signature_agent agent;
    char *agent_field;
    struct recent recent[RECENT_COUNT];
    size_t oldest;
} signer;

static void recent_clear(struct recent *recent)
{
    free(TAKE_PTR(recent->authority));
    signature_clear(&recent->signature);
}

int signature_configure(const char *key, const char *agent, struct error *error)
{
    for (size_t i = 0; i < RECENT_COUNT; i++)
        recent_clear(&signer.recent[i]);
    signature_key_clear(&signer.key);
    free(TAKE_PTR(signer.agent_field));
    if (!*key && !*agent)
        return 0;

    const int result = signature_agent_read(agent, "--sign-agent", &signer.agent, error)
                           ?: signature_key_read(key, "--sign-key", &signer.key, error);

    if (result == 0)
        signer.agent_field = xasprintf("%s%s\"https://%s\"", signer.agent.label,
                                       *signer.agent.label ? "=" : "", signer.agent.authority);
    return result;
}

static struct signature sign(const char *authority, time_t now)
{
    const char *label = signer.agent.label;
    CLEANUP(labels_clear) struct labels components = {0};
    AUTO_FREE char *member = xasprintf("\"signature-agent\";key=\"%s\"", label);
    AUTO_FREE char *parameters =
        signature_parameters(&signer.key, now, LIFETIME_SECONDS, "web-bot-auth");

    labels_set(&components, "\"@authority\"", authority);
    labels_set(&components, *label ? member : "\"signature-agent\"",
               strchr(signer.agent_field, '"'));
    return signature_make(&signer.key, *label ? label : "sig1", &components, parameters);
}

static const struct signature *find_or_sign(const char *authority)
{
    const time_t now = time(NULL);

    for (size_t i = 0; i < RECENT_COUNT; i++)
        if (signer.recent[i].second == now && string_equal(signer.recent[i].authority, authority))
            return &signer.recent[i].signature;

    struct recent *recent = &signer.recent[signer.oldest++ % RECENT_COUNT];

    recent_clear(recent);
    *recent = (struct recent){xstrdup(authority), now, sign(authority, now)};
    return &recent->signature;
}

/* Beside a field of the workload's, ours would name its site too, or fail to verify. */
static void set_field(struct head_edits *edits, const struct head *head, const char *name,
                      const char *value)
{
    head_edits_drop(edits, head, name);
    head_edits_add(edits, name, xstrdup(value));
}

const char *signature_add(const char *host, uint16_t port, const struct head *head,
                          struct head_edits *edits)
{
    if (!signer.key.pair)
        return "the sandbox has no key to sign with";

    AUTO_FREE char *authority = signature_authority(host, port);
    const struct signature *signature = find_or_sign(authority);

    if (!signature->value)
        return "the request could not be signed";
    set_field(edits, head, "signature-agent", signer.agent_field);
    set_field(edits, head, "signature-input", signature->input);
    set_field(edits, head, "signature", signature->value);
    return NULL;
}
