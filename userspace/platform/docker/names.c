#include "platform/docker/names.h"

#include "base/inet.h"

#define MAX_SHARING_DEPTH 8

static json_t *networks_of(const json_t *details)
{
    return json_object_get(json_object_get(details, "NetworkSettings"), "Networks");
}

/* With --network container:OTHER, a container sees what that one sees. */
static json_t *networks_seen_by(json_t *containers, const char *id)
{
    static const char shared[] = "container:";

    for (int depth = 0; depth < MAX_SHARING_DEPTH; depth++) {
        const json_t *details = json_object_get(containers, id);
        const char *mode = json_text(json_object_get(details, "HostConfig"), "NetworkMode");

        if (!mode || strncmp(mode, shared, strlen(shared)) != 0)
            return networks_of(details);
        id = mode + strlen(shared);
    }
    return NULL;
}

static bool is_user_defined(const char *network)
{
    return strcmp(network, "bridge") != 0 && strcmp(network, "host") != 0 &&
           strcmp(network, "none") != 0;
}

bool docker_names_apply(json_t *containers, const char *id)
{
    const char *network;
    json_t *endpoint;

    json_object_foreach(networks_seen_by(containers, id), network, endpoint)
        if (is_user_defined(network))
            return true;
    return false;
}

/* As OWN or as OWN.NETWORK. */
static bool spells(const char *name, const char *own, const char *network)
{
    if (!own)
        return false;
    own += *own == '/';

    const size_t length = strlen(own);
    return strncasecmp(name, own, length) == 0 &&
           (!name[length] || (name[length] == '.' && strcasecmp(name + length + 1, network) == 0));
}

static bool answers_to(const json_t *details, const char *network, const char *name)
{
    static const char *const lists[] = {"Aliases", "DNSNames"};
    const json_t *endpoint = json_object_get(networks_of(details), network), *alias;
    size_t index;

    if (!endpoint)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        json_array_foreach(json_object_get(endpoint, lists[i]), index, alias)
            if (spells(name, json_string_value(alias), network))
                return true;
    return spells(name, json_text(details, "Name"), network);
}

/* A link, NAME:ALIAS, gives another container a name for this one alone. The caller frees it. */
static char *follow_link(const json_t *endpoint, const char *name)
{
    const json_t *link;
    size_t index;

    json_array_foreach(json_object_get(endpoint, "Links"), index, link) {
        const char *text = json_string_value(link);
        const char *colon = text ? strchr(text, ':') : NULL;

        if (colon && strcasecmp(colon + 1, name) == 0)
            return strndup(text, (size_t)(colon - text));
    }
    return NULL;
}

static void add_addresses(const json_t *details, const char *network, struct dns_neighbours *found)
{
    static const char *const members[] = {"IPAddress", "GlobalIPv6Address"};
    const json_t *endpoint = json_object_get(networks_of(details), network);

    for (size_t i = 0; i < ARRAY_SIZE(members) && found->count < DNS_NEIGHBOURS_MAX; i++) {
        const char *text = json_text(endpoint, members[i]);

        if (text && inet_parse(text, &found->list[found->count]) == 0)
            found->count++;
    }
}

void docker_names_find(json_t *containers, const char *id, const char *name,
                       struct dns_neighbours *found)
{
    const char *network, *other;
    json_t *endpoint, *details;

    /* As in Docker, the first network that has the name decides. */
    json_object_foreach(networks_seen_by(containers, id), network, endpoint) {
        if (found->count || !is_user_defined(network))
            continue;

        AUTO_FREE char *linked = follow_link(endpoint, name);

        json_object_foreach(containers, other, details)
            if (answers_to(details, network, linked ? linked : name))
                add_addresses(details, network, found);
    }
}

void docker_names_addresses(json_t *containers, const char *id, const char *other,
                            struct dns_neighbours *found)
{
    const char *network;
    json_t *endpoint;

    json_object_foreach(networks_seen_by(containers, id), network, endpoint)
        if (is_user_defined(network))
            add_addresses(json_object_get(containers, other), network, found);
}
