/* Gives a sandbox another network namespace. */
#include "sandbox/enforcement/network.h"
#include "sandbox/state.h"

static void swap_spec(struct sandbox *sandbox, struct sandbox_spec *other)
{
    *other = TAKE(sandbox->spec, *other);
}

int sandbox_move(struct sandbox *sandbox, const char *netns, json_t *labels, struct error *error)
{
    CLEANUP(sandbox_spec_clear) struct sandbox_spec other = {0};
    AUTO_JSON json_t *json = json_copy(sandbox->spec.json);

    if (!netns || !labels || sandbox->cgroup < 0 || sandbox->slot->host_network)
        return error_set(error, -EINVAL, "only a sandbox with a network of its own can be moved");
    json_object_update_new(json, json_pack("{s:s, s:O}", "netns", netns, "labels", labels));

    int result = sandbox_spec_parse(json, &other, error);
    if (result < 0)
        return result;

    const uint64_t old_inode = TAKE(sandbox->network.netns_inode, 0);
    network_close(sandbox);
    swap_spec(sandbox, &other);
    result = network_open(sandbox, error);
    if (result == 0)
        result = state_save_again(sandbox, error);
    if (result < 0) {
        network_close(sandbox);
        swap_spec(sandbox, &other);
        sandbox->network.netns_inode = old_inode;
        sandbox->slot->host_network = false;
    }
    return result;
}
