#include "policy/statement_secret.h"

#include <fnmatch.h>
#include <string.h>

#include "base/alloc.h"
#include "policy/syntax.h"
#include "policy/text.h"

#define EXAMPLE "'secret GITHUB_TOKEN for github.com api.github.com'"
#define NO_VALUES                                                                                  \
    "a policy names a secret and never holds its value, which comes from the caller's variable, "  \
    "/etc/egressctl/secrets or --secret-from"

#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define DIGITS "0123456789"

#define LONGEST_NAME 100 /* of a variable or a header */
#define SHORTEST_KEY 20

/* A placeholder in one of these would break the workload, or change what it runs or trusts. */
static const char *const reserved_variables[] = {
    "PATH",        "HOME",       "USER",       "LOGNAME",      "SHELL",         "PWD",
    "TERM",        "TMPDIR",     "TZ",         "LANG",         "IFS",           "ENV",
    "BASH_ENV",    "LC_*",       "LD_*",       "XDG_*",        "EGRESSCTL_*",   "HTTP_PROXY",
    "HTTPS_PROXY", "ALL_PROXY",  "NO_PROXY",   "SSL_CERT_*",   "*_CA_BUNDLE",   "*_CA_CERTS",
    "*_CAINFO",    "GCONV_PATH", "PYTHONPATH", "NODE_OPTIONS", "SSH_AUTH_SOCK", NULL,
};

static const char *const framing_headers[] = {
    "host",
    "content?*",
    "transfer?encoding",
    "connection",
    "keep?alive",
    "upgrade",
    "te",
    "trailer",
    "expect",
    "proxy?*",
    "http2?settings",
    "sec?*",
    "range",
    "if?match",
    "if?none?match",
    "accept",
    "accept?*",
    "x?http?method*",
    "x?method?override",
    "signature",
    "signature?input",
    "signature?agent",
    NULL,
};

static const char *const stored_headers[] = {
    "user?agent",
    "referer",
    "origin",
    "from",
    "via",
    "forwarded",
    "x?forwarded?*",
    "x?real?ip",
    "*request?id",
    "*correlation?id",
    "traceparent",
    "tracestate",
    "baggage",
    "x?*?meta?*",
    "idempotency?key",
    "cache?control",
    "expires",
    "location",
    "link",
    "slug",
    NULL,
};

struct hosts_read {
    struct rule *rules;
    size_t count;
};

static void hosts_read_clear(struct hosts_read *hosts)
{
    for (size_t i = 0; i < hosts->count; i++)
        rule_clear(&hosts->rules[i]);
    free(hosts->rules);
}

static bool is_among(const char *text, const char *const *patterns)
{
    while (*patterns && fnmatch(*patterns, text, FNM_CASEFOLD) != 0)
        patterns++;
    return *patterns;
}

/* Keys have a long run of letters with digits or mixed case in it, as names hardly do. */
static bool looks_like_key(const char *text)
{
    for (size_t run; *text; text += run + (text[run] != '\0')) {
        run = strspn(text, UPPER LOWER DIGITS);
        if (run >= SHORTEST_KEY && strspn(text, UPPER) < run && strspn(text, LOWER) < run)
            return true;
    }
    return false;
}

static int read_variable(struct scanner *scanner, struct rule *rule)
{
    struct word word;

    if (scanner_word(scanner, &word) < 0)
        return -EINVAL;

    const size_t length = strlen(word.text), valid = strspn(word.at, UPPER LOWER DIGITS "_");

    rule->secret = xasprintf("%.*s", (int)length, word.at);
    if (word.at[valid] == '=' || looks_like_key(rule->secret))
        return scanner_fail(scanner, word.at, "this looks like a value; " NO_VALUES);
    if (!length || valid < length || length > LONGEST_NAME || strchr(DIGITS, *word.at) ||
        strcmp(word.text, "for") == 0)
        return scanner_fail(
            scanner, word.at,
            "'secret' takes the name of a variable, with no $ or quotes, like " EXAMPLE);
    if (is_among(rule->secret, reserved_variables))
        return scanner_fail(
            scanner, word.at,
            "%s sets up the workload, which a placeholder there would break; name the variable that holds the key",
            rule->secret);
    return 0;
}

static int read_for(struct scanner *scanner)
{
    struct word word;

    if (scanner_word(scanner, &word) < 0)
        return -EINVAL;
    if (*word.text == '=' || looks_like_key(word.text))
        return scanner_fail(scanner, word.at, "this looks like a value; " NO_VALUES);
    if (strcmp(word.text, "for") != 0)
        return scanner_fail(scanner, word.at,
                            "'for' and the hosts come after the name, like " EXAMPLE);
    return 0;
}

static int read_header(struct scanner *scanner, const char *at, struct rule *rule)
{
    struct word word;

    if (rule->header)
        return scanner_fail(scanner, at,
                            "a statement has one 'header'; repeat the statement for another");
    if (scanner_word(scanner, &word) < 0)
        return -EINVAL;

    const size_t length = strlen(word.text);

    if (!length || length > LONGEST_NAME || strspn(word.text, LOWER DIGITS "-_") < length ||
        looks_like_key(word.text) || strcmp(word.text, "optional") == 0 ||
        strcmp(word.text, "others") == 0)
        return scanner_fail(scanner, word.at,
                            "'header' takes a header's name alone, like 'header X-Service-Key'");
    if (is_among(word.text, framing_headers))
        return scanner_fail(
            scanner, word.at,
            "the header %s says how a request is sent or read, so it cannot carry a key; name the one that the API reads its key from",
            word.text);
    if (is_among(word.text, stored_headers))
        return scanner_fail(
            scanner, word.at,
            "servers store or show the header %s, so the workload could read the key back; name the one that the API reads its key from",
            word.text);
    rule->header = xstrdup(word.text);
    return 0;
}

/* The option that the word is or resembles, or NULL. */
static const char *likely_option(const char *word)
{
    static const char *const options[] = {"header", "optional", "others"};

    for (size_t i = 0; i < ARRAY_SIZE(options) && !strchr(word, '.'); i++)
        if (policy_text_resembles(word, options[i]))
            return options[i];
    return NULL;
}

static int read_options(struct scanner *scanner, struct rule *rule)
{
    for (struct word word; !scanner_at_end(scanner);) {
        if (scanner_word(scanner, &word) < 0)
            return -EINVAL;
        if (strcmp(word.text, "optional") == 0)
            rule->flags |= RULE_FLAG_OPTIONAL;
        else if (strcmp(word.text, "others") == 0)
            rule->flags |= RULE_FLAG_OTHERS;
        else if (strcmp(word.text, "header") != 0)
            return likely_option(word.text)
                       ? scanner_fail(scanner, word.at, "unknown word; did you mean '%s'?",
                                      likely_option(word.text))
                       : scanner_fail(
                             scanner, word.at,
                             "the hosts come first, and then only 'header NAME', 'optional' and 'others'");
        else if (read_header(scanner, word.at, rule) < 0)
            return -EINVAL;
    }
    return 0;
}

static int read_host(struct scanner *scanner, const struct word *word, struct rule *rule)
{
    struct attached_ports attached;

    if (strchr(word->text, ','))
        return scanner_fail(scanner, word->at, "separate the hosts with spaces, and no commas");
    scanner->next = word->at;
    if (syntax_destination(scanner, rule, &attached) < 0 || rule->kind != RULE_NAME ||
        attached.list || attached.implied || attached.protocol || attached.path)
        return scanner_fail(
            scanner, word->at,
            "a host is a name such as api.example.com or *.example.com, with no address, port or URL");
    if (!strchr(rule->name, '.') && looks_like_key(rule->name))
        return scanner_fail(scanner, word->at, "this looks like a value; " NO_VALUES);
    if (string_equal(likely_option(rule->name), rule->name))
        return scanner_fail(scanner, word->at, "the hosts come before '%s', like " EXAMPLE,
                            rule->name);
    return 0;
}

static int read_hosts(struct scanner *scanner, bool has_options, struct hosts_read *hosts)
{
    for (struct word word; !scanner_at_end(scanner);) {
        if (scanner_word(scanner, &word) < 0)
            return -EINVAL;
        if (has_options && hosts->count && likely_option(word.text)) {
            scanner->next = word.at;
            break;
        }
        APPEND(hosts->rules, hosts->count, (struct rule){0});
        if (read_host(scanner, &word, &hosts->rules[hosts->count - 1]) < 0)
            return -EINVAL;
    }
    if (!hosts->count)
        return scanner_fail(scanner, scanner->next, "a host is missing; write it like %s",
                            has_options ? EXAMPLE : "'sign *.example.org'");
    return 0;
}

static char *format(const struct rule *rule)
{
    AUTO_FREE char *host = rule_destination(rule);

    if (rule->kind == RULE_SIGN)
        return xasprintf("sign %s", host);
    return xasprintf("secret %s for %s%s%s%s%s", rule->secret, host, rule->header ? " header " : "",
                     rule->header ?: "", rule->flags & RULE_FLAG_OPTIONAL ? " optional" : "",
                     rule->flags & RULE_FLAG_OTHERS ? " others" : "");
}

static int add_rules(struct scanner *scanner, const struct rule *like, struct hosts_read *hosts,
                     struct policy *policy)
{
    if (policy->rule_count + hosts->count > POLICY_MAX_RULES)
        return scanner_fail(scanner, scanner->next,
                            "the policy has more rules than the limit of 1,000,000");
    for (size_t i = 0; i < hosts->count; i++) {
        struct rule rule = *like;

        rule.name = TAKE_PTR(hosts->rules[i].name);
        rule.scope = hosts->rules[i].scope;
        rule.secret = like->secret ? xstrdup(like->secret) : NULL;
        rule.header = like->header ? xstrdup(like->header) : NULL;
        rule.text = format(&rule);
        APPEND(policy->rules, policy->rule_count, rule);
    }
    return 0;
}

int statement_parse_secret(struct scanner *scanner, const struct rule *origin,
                           struct policy *policy)
{
    CLEANUP(hosts_read_clear) struct hosts_read hosts = {0};
    CLEANUP(rule_clear) struct rule like = *origin;

    like.kind = RULE_SECRET;
    scanner->hides_rest = true;
    return read_variable(scanner, &like)
               ?: read_for(scanner)
               ?: read_hosts(scanner, true, &hosts)
               ?: read_options(scanner, &like) ?: add_rules(scanner, &like, &hosts, policy);
}

int statement_parse_sign(struct scanner *scanner, const struct rule *origin, struct policy *policy)
{
    CLEANUP(hosts_read_clear) struct hosts_read hosts = {0};
    struct rule like = *origin;

    like.kind = RULE_SIGN;
    return read_hosts(scanner, false, &hosts) ?: add_rules(scanner, &like, &hosts, policy);
}
