#include "daemon/config.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "daemon/config_values.h"
#include "policy/policy.h"
#include "policy/text.h"

#define CONFIG_VERSION "1"
#define MAX_BYTES (1 << 20)
#define MAX_FAULTS 20

static const struct config defaults = {
    .rotate_bytes = 64 << 20,
    .keep_files = 20,
    .limits = {.slot = {.address_floor_ns = 3600 * NS_PER_SECOND,
                        .event_rate = 1000,
                        .event_burst = 2000},
               .address_quota = 4096},
    .member_limits = {.counts = {[MEMBER_SANDBOXES] = 32,
                                 [MEMBER_CONNECTIONS] = 32,
                                 [MEMBER_REQUESTS] = 16,
                                 [MEMBER_STREAMS] = 8},
                      .changes = 300,
                      .body_bytes = 2 << 20,
                      .log_bytes = 256 << 20,
                      .rules = 10000,
                      .grants = 256},
    .sinks = {.syslog_facility = LOG_DAEMON,
              .otlp_batch = 512,
              .otlp_timeout_ns = 10 * NS_PER_SECOND},
};

#define SETTING(member) offsetof(struct config, member)

static const struct setting {
    const char *name;
    config_reader *read;
    size_t offset;
    uint64_t least, most;
} settings[] = {
    {"rotate-size", config_read_size, SETTING(rotate_bytes), 4 << 10, UINT64_C(16) << 30},
    {"keep-files", config_read_count, SETTING(keep_files), 0, 100000},
    {"keep-for", config_read_duration, SETTING(keep_ns), 0, 0},
    {"event-rate", config_read_count, SETTING(limits.slot.event_rate), 1, 10000000},
    {"event-burst", config_read_count, SETTING(limits.slot.event_burst), 1, 10000000},
    {"address-floor", config_read_duration, SETTING(limits.slot.address_floor_ns), 0, 0},
    {"address-quota", config_read_count, SETTING(limits.address_quota), 1, 65536},
    {"journal", config_read_switch, SETTING(sinks.journal), 0, 0},
    {"syslog", config_read_syslog, SETTING(sinks.syslog), 0, 0},
    {"syslog-facility", config_read_facility, SETTING(sinks.syslog_facility), 0, 0},
    {"otlp-endpoint", config_read_url, SETTING(sinks.otlp_endpoint), 0, 0},
    {"otlp-header", config_read_header, SETTING(sinks.otlp_headers), 0, OTLP_MAX_HEADERS},
    {"otlp-ca-file", config_read_path, SETTING(sinks.otlp_files[OTLP_CA]), 0, 0},
    {"otlp-certificate-file", config_read_path, SETTING(sinks.otlp_files[OTLP_CERTIFICATE]), 0, 0},
    {"otlp-key-file", config_read_path, SETTING(sinks.otlp_files[OTLP_KEY]), 0, 0},
    {"otlp-batch", config_read_count, SETTING(sinks.otlp_batch), 1, 4096},
    {"otlp-timeout", config_read_duration, SETTING(sinks.otlp_timeout_ns), 0, 0},
    {"metrics", config_read_listener, SETTING(metrics), 0, 0},
    {"proxy", config_read_proxy, SETTING(proxy), 0, 0},
    {"no-proxy", config_read_text, SETTING(no_proxy), 0, 0},
    {"ceiling", config_read_text, SETTING(ceiling), 0, 0},
    {"member-sandboxes", config_read_count, SETTING(member_limits.counts[MEMBER_SANDBOXES]), 0,
     1024},
    {"member-connections", config_read_count, SETTING(member_limits.counts[MEMBER_CONNECTIONS]), 1,
     1024},
    {"member-requests", config_read_count, SETTING(member_limits.counts[MEMBER_REQUESTS]), 1, 256},
    {"member-streams", config_read_count, SETTING(member_limits.counts[MEMBER_STREAMS]), 0, 128},
    {"member-changes", config_read_count, SETTING(member_limits.changes), 1, 1000000},
    {"member-body-size", config_read_size, SETTING(member_limits.body_bytes), 4 << 10, 64 << 20},
    {"member-log-size", config_read_size, SETTING(member_limits.log_bytes), 128 << 10, 1ULL << 40},
    {"member-rules", config_read_count, SETTING(member_limits.rules), 1, POLICY_MAX_RULES},
    {"member-grants", config_read_count, SETTING(member_limits.grants), 0, 1024},
};

struct reading {
    struct config *config;
    unsigned line;
    unsigned set_on[ARRAY_SIZE(settings)];
    bool is_overridden[ARRAY_SIZE(settings)];
};

static char *skip_space(char *text)
{
    for (size_t length; (length = policy_text_space_length(text)) > 0;)
        text += length;
    return text;
}

/* Ends the name in place, in lower case and with - for _. Returns where its value starts. */
static char *take_name(char *name)
{
    char *end = name;

    for (; *end && !strchr("=:", *end) && !policy_text_space_length(end); end++)
        *end = (char)(*end == '_' ? '-' : tolower((unsigned char)*end));

    char *value = skip_space(end);
    if (*value == '=' || *value == ':')
        value = skip_space(value + 1);
    *end = '\0';
    return value;
}

/* Cuts off the quotes, the space at the end, and a comment: a # that follows a space. */
static int trim_value(char **value, struct error *error)
{
    char *end = *value;

    if (**value == '"' || **value == '\'') {
        end = strchr(*value + 1, **value);
        if (!end || !strchr("#", *skip_space(end + 1)))
            return error_set(error, -EINVAL, "the value must end with its closing quote");
        ++*value;
    } else {
        for (char *word = end; *word && *word != '#'; word = skip_space(end))
            for (end = word; *end && !policy_text_space_length(end);)
                end++;
    }
    *end = '\0';
    for (const char *byte = *value; *byte; byte++)
        if (iscntrl((unsigned char)*byte) && *byte != '\t')
            return error_set(error, -EINVAL, "\\x%02x is a control character; remove it", *byte);
    return **value ? 0 : error_set(error, -EINVAL, "the value is missing");
}

static int unknown_name(const char *name, struct error *error)
{
    if (*name == '[')
        return error_set(error, -EINVAL, "there are no sections; write NAME = VALUE on each line");
    for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
        if (policy_text_resembles(name, settings[i].name))
            return error_set(error, -EINVAL, "unknown setting '%.30s'; did you mean '%s'?", name,
                             settings[i].name);
    return error_set(error, -EINVAL, "unknown setting '%.30s'", name);
}

static int read_version(char *text, struct error *error)
{
    if (trim_value(&text, error) == 0 && strcmp(text, CONFIG_VERSION) == 0)
        return 0;
    return error_set(error, -EPROTO,
                     "this egressctl reads version " CONFIG_VERSION " alone, so it stops here");
}

static int read_text(const char *path, char **text, struct error *error)
{
    struct stat status;
    size_t size = 0;

    /* A pipe would hold up the daemon. */
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return error_set(error, -EINVAL, "this is not a regular file");

    const int result = file_read_at(AT_FDCWD, path, MAX_BYTES, text, &size);
    if (result < 0)
        return error_errno(error, result, "cannot read it");
    if (policy_text_decode(text, size, error) < 0)
        return error_set(error, -EILSEQ, "this is not text; save it as UTF-8");
    return 0;
}

/* A value that may hold a password can be in a file of its own, which NAME-file names. */
static bool names_file_of(const char *name, const struct setting *setting)
{
    const size_t length = strlen(setting->name);

    return (setting->read == config_read_proxy || setting->read == config_read_header) &&
           strncmp(name, setting->name, length) == 0 && strcmp(name + length, "-file") == 0;
}

static int read_value(struct config *config, const struct setting *setting, char *text,
                      struct error *error)
{
    return trim_value(&text, error)
               ?: setting->read(&(struct config_value){text, (char *)config + setting->offset,
                                                       setting->least, setting->most},
                                error);
}

static int read_value_file(struct config *config, const struct setting *setting, char *text,
                           struct error *error)
{
    const char *path = NULL;
    char *rest = NULL;
    unsigned count = 0;
    int result = trim_value(&text, error)
                     ?: config_read_path(&(struct config_value){text, (void *)&path, 0, 0}, error);

    if (result == 0)
        result = read_text(path, &rest, error);
    APPEND(config->values, config->value_count, rest);
    for (char *line; result == 0 && (line = policy_text_take_line(&rest));) {
        if (!*skip_space(line))
            continue;
        if (count++ && setting->read != config_read_header)
            return error_set(error, -EINVAL, "the file must have one line");
        result = read_value(config, setting, skip_space(line), error);
    }
    return result < 0 || count ? result : error_set(error, -EINVAL, "the file is empty");
}

/* -EPROTO when the lines that follow might mean something else. */
static int read_line(struct reading *reading, char *line, struct error *error)
{
    char *name = skip_space(line);
    size_t index = 0;

    if (!*name || *name == '#' || *name == ';')
        return 0;

    char *text = take_name(name);
    if (strcmp(name, "version") == 0)
        return read_version(text, error);
    while (index < ARRAY_SIZE(settings) && strcmp(settings[index].name, name) != 0 &&
           !names_file_of(name, &settings[index]))
        index++;
    if (index == ARRAY_SIZE(settings))
        return unknown_name(name, error);

    const struct setting *setting = &settings[index];
    if (reading->is_overridden[index])
        return 0;
    if (reading->set_on[index] && setting->read != config_read_header)
        return error_set(error, -EEXIST, "%s: line %u sets it already; remove one", name,
                         reading->set_on[index]);

    struct error why;
    const int result = names_file_of(name, setting)
                           ? read_value_file(reading->config, setting, text, &why)
                           : read_value(reading->config, setting, text, &why);
    if (result < 0)
        return error_set(error, -EINVAL, "%s: %s", name, why.text);
    reading->set_on[index] = reading->line;
    return 0;
}

static void add_fault(struct config *config, const char *path, unsigned line, const char *what)
{
    AUTO_FREE char *fault =
        line ? xasprintf("%s:%u: %s", path, line, what) : xasprintf("%s: %s", path, what);

    if (config->fault_count < MAX_FAULTS)
        APPEND(config->faults, config->fault_count, policy_text_escape(fault, strlen(fault)));
}

static void read_file(struct reading *reading, const char *path, char **text, bool is_optional)
{
    struct error error;
    int result = read_text(path, text, &error);
    char *rest = result == 0 ? *text : NULL;

    if (result < 0 && !(result == -ENOENT && is_optional))
        add_fault(reading->config, path, 0, error.text);
    for (char *line; rest && result != -EPROTO && (line = policy_text_take_line(&rest));) {
        reading->line++;
        result = read_line(reading, line, &error);
        if (result < 0)
            add_fault(reading->config, path, reading->line, error.text);
    }
}

/* One receiver's headers and client certificate must not go to another. */
static void read_overrides(struct reading *below, const char *path)
{
    struct config *config = below->config;
    struct reading reading = {.config = config};
    char *text = NULL;

    read_file(&reading, path, &text, false);
    APPEND(config->values, config->value_count, text);
    for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
        below->is_overridden[i] =
            reading.set_on[i] || (config->sinks.otlp_endpoint &&
                                  strncmp(settings[i].name, "otlp-", strlen("otlp-")) == 0);
}

int config_load(const char *path, struct config *config)
{
    const char *overrides = secure_getenv("EGRESSCTL_SETTINGS");
    struct reading reading = {.config = config};

    *config = defaults;
    if (overrides && *overrides)
        read_overrides(&reading, overrides);
    read_file(&reading, path, &config->text, true);
    if (config->fault_count == 0)
        return 0;
    config->keep_files = config->keep_ns = 0;
    return -EINVAL;
}

void config_clear(struct config *config)
{
    for (size_t i = 0; i < config->fault_count; i++)
        free(config->faults[i]);
    free(config->faults);
    for (size_t i = 0; i < config->value_count; i++)
        free(config->values[i]);
    free(config->values);
    free(config->text);
    *config = (struct config){0};
}
