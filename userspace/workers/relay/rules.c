#include "workers/relay/rules.h"

#include <malloc.h>

#include "api/relay_messages.h"
#include "base/alloc.h"
#include "base/dns_name.h"
#include "base/file.h"
#include "base/hosts.h"
#include "policy/grant.h"
#include "policy/request.h"

static struct {
    uint32_t generation;
    char *key;
    struct policy *base, *granted;
    struct hosts hosts;
} rules;

static void load_base(const char *key, int fd)
{
    AUTO_FREE char *packed = NULL;
    struct error error = {"it cannot be read"};

    if (rules.base && fd >= 0 && string_equal(rules.key, key))
        return;
    policy_free(TAKE_PTR(rules.base));
    string_set(&rules.key, key);
    if (fd >= 0 && (file_read_all(fd, SIZE_MAX, &packed, NULL) < 0 ||
                    policy_unpack(packed, &rules.base, &error) < 0))
        log_message("a relay refuses each inspected request, for want of its policy: %s",
                    error.text);
    free(TAKE_PTR(packed));
    malloc_trim(0);
}

int rules_receive(const struct message *message)
{
    struct relay_reader reader = relay_reader_of(message);
    const struct relay_policy *head = relay_read(&reader, sizeof(*head));
    const char *key = head ? relay_read_text(&reader) : NULL, *pair[2];
    AUTO_FREE struct policy_grant *grants = NULL;
    size_t count = 0;
    struct error error;

    if (!key)
        return -EBADMSG;
    policy_free(TAKE_PTR(rules.granted));
    while (count < head->grant_count && relay_read_texts(&reader, pair, 2))
        APPEND(grants, count, (struct policy_grant){pair[0], strtoull(pair[1], NULL, 10)});
    hosts_clear(&rules.hosts);
    for (size_t i = 0; i < head->hosts_count && relay_read_texts(&reader, pair, 2); i++)
        hosts_add(&rules.hosts, pair[0], pair[1]);
    load_base(key, message->fd_count ? message->fds[0] : -1);
    if (rules.base && policy_with_grants(rules.base, grants, count, &rules.granted, &error) < 0)
        log_message("a relay cannot read its grants: %s", error.text);
    rules.generation = head->generation;
    return 0;
}

const struct policy *rules_policy(void)
{
    return rules.granted;
}

uint32_t rules_generation(void)
{
    return rules.generation;
}

/* Asked for each request, and mostly about the same site as the last. */
bool rules_inspect(const char *name, uint16_t port)
{
    static struct {
        uint32_t generation;
        uint16_t port;
        bool answer;
        char name[NAME_SIZE];
    } last;

    if (!rules.granted || !*name)
        return false;
    if (last.generation != rules.generation || last.port != port || strcmp(last.name, name) != 0) {
        last.generation = rules.generation;
        last.port = port;
        last.answer = policy_inspects(rules.granted, &(struct policy_target){.name = name}, port);
        snprintf(last.name, sizeof(last.name), "%s", name);
    }
    return last.answer;
}

bool rules_have_host(const char *name, const struct address *address)
{
    return (dns_name_is_localhost(name) && address_is_loopback(address)) ||
           hosts_have(&rules.hosts, name, address);
}
