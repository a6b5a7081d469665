#include "workers/relay/gate.h"

#include <netinet/in.h>
#include <string.h>

#include "base/cleanup.h"
#include "events/record.h"
#include "workers/relay/kernel.h"
#include "workers/relay/open_requests.h"
#include "workers/relay/ruling.h"

#define STATUS_FORBIDDEN 403

static struct event_base *loop;

struct event_base *gate_loop(void)
{
    return loop;
}

enum gate_route gate_route(const struct site *site, struct refusal *refusal)
{
    const struct ruling ruling = ruling_reach(site, NULL, NULL, 0, COUNT_NOTHING);
    const bool passes = ruling_passes(&ruling);

    /* Where only the policy is wanting, each request can be told so. */
    if ((passes || !(ruling.answer & ANSWER_OF_SITE)) && ruling.answer & ANSWER_INSPECTED &&
        site->form == FORM_TLS)
        return GATE_INSPECT;
    /* In audit mode, a CONNECT is reported by what follows it. */
    if (ruling_reason(&ruling) == REASON_OK || (passes && site->asked_proxy && !site->form))
        return GATE_PASS;
    ruling_count(ruling_reason(&ruling), !passes);

    CLEANUP(notice_clear) struct notice notice = ruling_notice(&ruling, site);

    if (!passes && refusal)
        notice_explain(&notice, site, NULL, refusal);
    notice.event.status = 0;
    notice_send(&notice, site, NULL);
    return passes ? GATE_PASS : GATE_REFUSE;
}

enum gate_silence gate_silence(const struct site *site)
{
    const struct ruling ruling =
        ruling_reach(&(struct site){.to = site->to}, NULL, NULL, 0, COUNT_NOTHING);

    if (!(ruling.answer & ANSWER_SHARED))
        return ruling_passes(&ruling) ? SILENCE_ADMITTED : SILENCE_REFUSED;
    return ruling_reason(&ruling) == REASON_OK ? SILENCE_SHARED : SILENCE_REFUSED;
}

void gate_refuse_site(const struct site *site, enum reason reason, unsigned status, const char *why,
                      struct refusal *refusal)
{
    CLEANUP(notice_clear) struct notice notice = ruling_reject(site, reason, status, why);

    if (refusal)
        notice_explain(&notice, site, NULL, refusal);
    notice.event.status = 0;
    notice_send(&notice, site, NULL);
}

void gate_explain_lookup(const struct site *site, struct refusal *refusal)
{
    refusal_set(refusal, STATUS_FORBIDDEN, reason_name(REASON_NO_RULE),
                "this sandbox's firewall has no address for %s: no rule allows that name, or it "
                "does not exist. Its events name the rule that would permit it.",
                site->name);
}

int gate_socket(const struct site *site, const struct destination *peer)
{
    struct relay_query query = relay_kernel_query(site, COUNT_NOTHING);
    AUTO_CLOSE int fd = socket(address_is_v4(&peer->address) ? AF_INET : AF_INET6,
                               SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -errno;

    /* The kernel ends a connection that is passed on untouched, should its name come to be
     * inspected. */
    query.is_inspected = !site->is_passed_on;
    query.is_proxied = gate_find_proxy(site, &(struct gate_proxy){0});
    return (relay_kernel_ask(fd, RELAY_LEND, &query) & ANSWER_REASON) == REASON_OK ? TAKE_FD(fd)
                                                                                   : -ENOBUFS;
}

int gate_open(struct error *error)
{
    loop = event_base_new();
    return loop ? relay_kernel_open(error)
                : error_set(error, -ENOMEM, "cannot set up the event loop");
}
