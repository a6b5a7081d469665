#include "cli/import/codex_profile.h"

#include "cli/import/keys.h"

#define MAX_ANCESTORS 32

static const struct key profile_keys[] = {
    {"extends", KEY_TEXT},       {"network", KEY_MAPPING},         {"description", KEY_IGNORED},
    {"filesystem", KEY_IGNORED}, {"workspace_roots", KEY_IGNORED}, {0},
};

static const struct key workspace_keys[] = {
    {"network_access", KEY_BOOLEAN},
    {"writable_roots", KEY_IGNORED},
    {"exclude_tmpdir_env_var", KEY_IGNORED},
    {"exclude_slash_tmp", KEY_IGNORED},
    {0},
};

static enum codex_access access_if(bool is_on)
{
    return is_on ? CODEX_ACCESS_ON : CODEX_ACCESS_OFF;
}

static bool is_built_in(const char *name)
{
    return *name == ':';
}

/* Merges a profile's network into `merged` after those that it extends, whose keys it overrides. */
static int inherit(struct import *import, const json_t *profiles, const json_t *profile,
                   json_t *merged, int depth, struct error *error)
{
    const char *parent = json_text(profile, "extends");

    keys_check_section(import, "permissions.NAME", profile, profile_keys);

    /* Those built-in profiles that can be extended have no network settings. */
    if (parent && !is_built_in(parent)) {
        if (!json_object_get(profiles, parent))
            return error_set(error, -EINVAL, "a profile extends '%s', which is not in this file",
                             parent);
        if (depth == MAX_ANCESTORS)
            return error_set(error, -EINVAL, "a profile extends itself, or more than %d others",
                             MAX_ANCESTORS);

        const int result =
            inherit(import, profiles, json_object_get(profiles, parent), merged, depth + 1, error);
        if (result < 0)
            return result;
    }

    AUTO_JSON json_t *network = json_deep_copy(json_object_get(profile, "network"));

    json_object_update_recursive(merged, network);
    return 0;
}

/* `profile` names a group of settings, which is not the same as a permission profile. */
static void apply_settings_profile(json_t *config)
{
    const char *name = json_text(config, "profile");
    AUTO_JSON json_t *settings =
        name ? json_deep_copy(json_object_get(json_object_get(config, "profiles"), name)) : NULL;
    json_t *features = json_object_get(settings, "features");

    /* A plain switch must not replace the table that has the domains. */
    if (json_is_boolean(json_object_get(features, "network_proxy")))
        json_object_del(features, "network_proxy");
    if (json_object_get(settings, "sandbox_mode"))
        json_object_del(config, "default_permissions");
    json_object_update_recursive(config, settings);
}

/* From `sandbox_mode`, which came before permission profiles. */
static enum codex_access mode_access(struct import *import, const json_t *config)
{
    const json_t *workspace = json_object_get(config, "sandbox_workspace_write");
    const bool has_mode = json_object_get(config, "sandbox_mode");

    if (json_has_text(config, "sandbox_mode", "danger-full-access"))
        return CODEX_ACCESS_ON;
    if (has_mode && !json_has_text(config, "sandbox_mode", "workspace-write"))
        return CODEX_ACCESS_OFF;
    if (!has_mode && !workspace)
        return CODEX_ACCESS_UNSET;
    keys_check_section(import, "sandbox_workspace_write", workspace, workspace_keys);
    return access_if(json_is_true(json_object_get(workspace, "network_access")));
}

json_t *codex_profile_older_table(const json_t *config)
{
    json_t *table = json_object_get(json_object_get(config, "permissions"), "network");

    for (const struct key *key = profile_keys; key->name; key++)
        if (json_object_get(table, key->name))
            return NULL;
    return table;
}

int codex_profile_select(struct import *import, json_t *config, struct codex_profile *profile,
                         struct error *error)
{
    apply_settings_profile(config);

    AUTO_JSON json_t *profiles = json_copy(json_object_get(config, "permissions"));
    const char *name = import->select ? import->select : json_text(config, "default_permissions");
    json_t *chosen;

    if (codex_profile_older_table(config))
        json_object_del(profiles, "network");
    if (name && is_built_in(name)) {
        profile->access = access_if(strcmp(name, ":danger-full-access") == 0);
        return 0;
    }
    if (!name && (json_object_get(config, "sandbox_mode") || json_object_size(profiles) == 0)) {
        profile->access = mode_access(import, config);
        return 0;
    }
    profile->network = json_object();

    int result = import_choose(import, profiles, name, "permission profiles", &chosen, error);

    if (result == 0)
        result = inherit(import, profiles, chosen, profile->network, 0, error);
    profile->access = access_if(json_is_true(json_object_get(profile->network, "enabled")));
    return result;
}

void codex_profile_clear(struct codex_profile *profile)
{
    json_decref(profile->network);
}
