#include "datapath/guest.h"

#include <bpf/bpf.h>

#include "base/alloc.h"
#include "base/task.h"

static const uint32_t table_sizes[CONNECTION_TABLES] = {
    [CONNECTIONS_TCP] = 16384, [CONNECTIONS_OTHER] = 4096};

static int map_of(const struct guest *guest, enum kernel_map map)
{
    return guest->slot->tables->kernel.maps[map];
}

int guest_find_device(struct guest *guest)
{
    struct link *device = &guest->device;
    const int result = links_get(guest->ifindex, device);

    return result == 0 && device->master ? links_get(device->master, device) : result;
}

/* A gateway on a bridge may be the way to the whole internet, so only its own subnets count. */
static bool leads_to_guest(const struct guest *guest, const struct route *route)
{
    return !route_is_default(route) &&
           (route->ifindex == guest->ifindex ||
            (route->ifindex == guest->device.index && !route->has_gateway));
}

static struct rule_key *list_sources(const struct guest *guest, const struct route_list *routes,
                                     size_t *count)
{
    const uint32_t table = guest->published.sources;
    const struct address link_local = {.bytes = {0xfe, 0x80}};
    struct rule_key *keys = NULL;

    APPEND(keys, *count, (struct rule_key){32 + 64, table, link_local});
    for (size_t i = 0; i < routes->count; i++) {
        const struct route *route = &routes->items[i];

        if (leads_to_guest(guest, route))
            APPEND(keys, *count, (struct rule_key){32U + route->bits, table, route->address});
    }
    return keys;
}

static void retire_sources(struct guest *guest)
{
    garbage_add(guest->slot->tables->garbage, MAP_RULES, TAKE_PTR(guest->sources),
                sizeof(*guest->sources), TAKE(guest->source_count, 0));
}

/* A change gets a new table, so that no frame meets one that is half written. */
static int write_sources(struct guest *guest, const struct route_list *routes)
{
    size_t count = 0;
    AUTO_FREE struct rule_key *keys = list_sources(guest, routes, &count);

    if (count == guest->source_count && memcmp(keys, guest->sources, count * sizeof(*keys)) == 0)
        return 0;

    const uint32_t table = kernel_new_id(&guest->slot->tables->kernel);
    int result = 0;

    for (size_t i = 0; i < count; i++) {
        keys[i].table = table;
        if (result == 0)
            result = bpf_map_update_elem(map_of(guest, MAP_RULES), &keys[i],
                                         &(struct rule_value){.admits = true}, BPF_ANY);
    }
    retire_sources(guest);
    guest->sources = TAKE_PTR(keys);
    guest->source_count = count;
    guest->published.sources = table;
    return result;
}

int guest_publish(struct guest *guest, const struct route_list *routes)
{
    struct interface_value *value = &guest->published;
    const struct interface_value before = *value;
    const uint32_t ifindex = guest->ifindex;
    const int result = write_sources(guest, routes);

    value->sandbox = guest->slot->ref;
    value->dns4 = guest->dns_listen->v4;
    value->dns6 = guest->dns_listen->v6;
    memcpy(value->host_mac, guest->device.mac, sizeof(value->host_mac));
    if (result < 0 || memcmp(value, &before, sizeof(before)) == 0)
        return result;
    return bpf_map_update_elem(map_of(guest, MAP_INTERFACES), &ifindex, value, BPF_ANY);
}

/* Returns a descriptor or a negative errno. */
static int open_table(const struct guest *guest, enum connection_table table)
{
    const uint32_t index = CONNECTION_TABLES * guest->slot->ref.slot + table;
    uint32_t id = 0;
    const int result = bpf_map_lookup_elem(map_of(guest, MAP_CONNECTIONS), &index, &id);

    return result < 0 ? result : bpf_map_get_fd_by_id(id);
}

int guest_make_tables(const struct guest *guest)
{
    const uint32_t ifindex = guest->ifindex;
    struct interface_value earlier = {0};

    bpf_map_lookup_elem(map_of(guest, MAP_INTERFACES), &ifindex, &earlier);
    for (enum connection_table table = 0; table < CONNECTION_TABLES; table++) {
        const uint32_t index = CONNECTION_TABLES * guest->slot->ref.slot + table;
        AUTO_CLOSE const int known = open_table(guest, table);

        if (known >= 0 && earlier.sandbox.id == guest->slot->ref.id)
            continue;

        AUTO_CLOSE const int map =
            bpf_map_create(BPF_MAP_TYPE_LRU_HASH, "egress_guest", sizeof(struct connection_key),
                           sizeof(struct connection), table_sizes[table], NULL);
        const int result =
            map < 0 ? map
                    : bpf_map_update_elem(map_of(guest, MAP_CONNECTIONS), &index, &map, BPF_ANY);
        if (result < 0)
            return result;
    }
    return 0;
}

int guest_reserve_resolver(const struct guest *guest, bool reserved)
{
    const struct dns_listen *place = guest->dns_listen;
    const struct address addresses[] = {place->v4, place->v6};
    const int map = map_of(guest, MAP_LOCALS);
    int result = 0;

    for (size_t i = 0; i < ARRAY_SIZE(addresses) && result == 0; i++) {
        const struct local_key key = {RESOLVER_SCOPE | guest->slot->pinned->dns_port, addresses[i]};

        if (!reserved)
            bpf_map_delete_elem(map, &key);
        else if (!address_is_loopback(&key.address))
            result = bpf_map_update_elem(map, &key, &guest->slot->tables->epoch, BPF_ANY);
    }
    return result;
}

void guest_withdraw(struct guest *guest)
{
    const uint32_t ifindex = guest->ifindex;

    retire_sources(guest);
    guest_reserve_resolver(guest, false);
    bpf_map_delete_elem(map_of(guest, MAP_INTERFACES), &ifindex);
    /* Each change to a map of maps waits for every running program. */
    task_leave_loop();
    for (uint32_t table = 0; table < CONNECTION_TABLES; table++)
        bpf_map_delete_elem(map_of(guest, MAP_CONNECTIONS),
                            &(uint32_t){CONNECTION_TABLES * guest->slot->ref.slot + table});
    task_enter_loop();
}

void guest_list_connections(const struct guest *guest, struct socket_list *list)
{
    AUTO_CLOSE const int table = open_table(guest, CONNECTIONS_TCP);
    struct connection_key key;
    struct connection connection;

    /* The walk starts over when the guest removes the current key, so it has a limit. */
    for (uint32_t step = 0; table >= 0 && step < table_sizes[CONNECTIONS_TCP]; step++) {
        if (bpf_map_get_next_key(table, step ? &key : NULL, &key) < 0)
            break;
        if (bpf_map_lookup_elem(table, &key, &connection) < 0 || !connection.cached_generation ||
            connection.hello.refusal)
            continue;

        const struct socket_state state = {.role = connection.inbound ? ROLE_SERVER : ROLE_NEW,
                                           .conn = connection.conn};
        APPEND(list->items, list->count,
               (struct open_socket){.local = key.guest, .peer = key.remote, .state = state});
    }
}

int guest_count_denied(const struct guest *guest)
{
    CLEANUP(socket_list_clear) struct socket_list list = {0};
    int denied = 0;

    guest_list_connections(guest, &list);
    for (size_t i = 0; i < list.count; i++) {
        const struct probe probe = {.sandbox = guest->slot->ref,
                                    .destination = list.items[i].peer,
                                    .conn = list.items[i].state.conn,
                                    .inbound = list.items[i].state.role == ROLE_SERVER};

        denied += kernel_probe(&guest->slot->tables->kernel, &probe) > REASON_OK;
    }
    return denied;
}
