/*
 * The relay's verdicts and their events. The protocols ask here before anything goes out. Each
 * function that fills in a refusal has also reported it, or will at gate_finish().
 */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "abi.h"
#include "workers/relay/head.h"
#include "workers/relay/stage.h"

/* Where a client's connection is meant to go. */
struct site {
    char name[NAME_SIZE];  /* in lower case, with no trailing dot or port; empty if it gave none */
    struct destination to; /* what the client connected to, or what `name` was looked up as */
    enum form form;        /* how it began: FORM_ANY for neither TLS nor HTTP */
    struct process process;
    bool asked_proxy;   /* the client addressed the proxy, and `to` is from its request */
    bool asked_address; /* by a CONNECT to an address, so `name` is only what it claims inside */
    bool is_passed_on;  /* untouched, whatever the policy comes to say */
    bool needs_tunnel;  /* plain HTTP that a proxy would not pass on as it is */
};

/* What a client is told. */
struct refusal {
    unsigned status;
    const char *reason; /* for the header Egressctl-Reason; static */
    char text[1536];    /* the body: lines of printable ASCII */

    /* In place of the text, for a client of git, GraphQL or MCP. It lasts until gate_finish(). */
    const char *type; /* or NULL */
    struct span body;
};

static inline struct span refusal_body(const struct refusal *refusal)
{
    return refusal->type ? refusal->body : (struct span){refusal->text, strlen(refusal->text)};
}

/* The loop of the whole relay. */
struct event_base *gate_loop(void);

enum gate_route {
    GATE_REFUSE,
    GATE_PASS,    /* untouched, unless it is plain HTTP: each of its requests needs gate_admit() */
    GATE_INSPECT, /* its TLS is terminated */
};

/* For a connection that has shown its first bytes, before the server hears of it. */
enum gate_route gate_route(const struct site *site, struct refusal *refusal);

/* What becomes of a client that sends nothing, as when the server speaks first. */
enum gate_silence {
    SILENCE_REFUSED,
    SILENCE_SHARED, /* a rule admits it, but another client here may give a name that is inspected
                     */
    SILENCE_ADMITTED,
};

enum gate_silence gate_silence(const struct site *site);

/* Reports a failure of a connection, such as REASON_UNTRUSTED_AUTHORITY. `refusal` may be NULL. */
void gate_refuse_site(const struct site *site, enum reason reason, unsigned status, const char *why,
                      struct refusal *refusal);

/* Explains why the sandbox's resolver has no address for `site->name`, which it has reported. */
void gate_explain_lookup(const struct site *site, struct refusal *refusal);

#define PROXY_ENDPOINTS 4

struct gate_proxy {
    struct destination endpoints[PROXY_ENDPOINTS];
    size_t count;
    const char *authorization; /* the value of Proxy-Authorization, or NULL */
    const char *host;          /* what to ask it for: a name, or an address with no brackets */
};

/* Whether the way to the site is through a proxy. The texts last until the loop's next turn. */
bool gate_find_proxy(const struct site *site, struct gate_proxy *proxy);

/*
 * A non-blocking socket for `peer`, not yet connected, or a negative errno. `peer` is `site->to`,
 * another address of the name, or an endpoint of its proxy. The kernel judges what it sends as the
 * client's, so connect() may fail with EPERM, and the socket may be ended at any time.
 */
int gate_socket(const struct site *site, const struct destination *peer);

/* Starts zeroed. From gate_admit() or gate_reject() until gate_finish() it must not move. */
struct gate_request {
    /* The protocol fills these in, and keeps what they point to until gate_finish(). */
    const struct site *site;
    const char *method; /* these two may be NULL for gate_reject() */
    const char *path;   /* with its query: "/..." or "*" */
    bool has_body, is_upgrade, has_override, has_path_override;
    struct head head; /* after GATE_GOES it is needed only with `may_repeat` */

    /* From the loop, when the request is no longer allowed: end it, and call gate_finish(). */
    void (*cut)(struct gate_request *request);

    /* From the loop, for one that is held: as GATE_REFUSED, or with no refusal as GATE_GOES. */
    void (*resume)(struct gate_request *request, const struct refusal *refusal);

    /* And these as it goes. */
    unsigned status;         /* the final one that the client got, or 0 */
    const char *location;    /* or NULL */
    uint64_t received_bytes; /* of the reply's body */

    /* The gate sets these, for the protocol to read. */
    const struct head_edits *edits; /* to make in its head; or NULL */
    bool refuses_trailers;          /* which no rule, person or check of credentials would see */
    bool is_scrubbed;               /* each of the reply's heads and trailers needs gate_scrub() */
    bool may_repeat;                /* a 401 needs gate_reconsider() */

    /* The gate's own. */
    uint64_t sent_bytes;
    struct gate_verdict *verdict;
};

enum gate_step {
    GATE_REFUSED,
    GATE_GOES,       /* with its `edits`, and then what gate_held() has */
    GATE_NEEDS_BODY, /* give that to gate_take_body(), and send nothing */
    GATE_WAITS,      /* for a person, and then comes `resume` */
};

/* What becomes of a request. `head_bytes`, of all its header fields, count against caps. */
enum gate_step gate_admit(struct gate_request *request, size_t head_bytes, struct refusal *refusal);
enum gate_step gate_take_body(struct gate_request *request, struct span bytes, bool is_last,
                              struct refusal *refusal);

/* The start of the body of a request that goes, or all of it. It lasts until gate_sent_held(). */
struct span gate_held(const struct gate_request *request);
void gate_sent_held(struct gate_request *request);

/* Whether more of its body, or of an upgraded connection, may go out. No data: of its trailers. */
bool gate_send(struct gate_request *request, struct span bytes, struct refusal *refusal);

/* From the loop, once. If it `repeats`, the 401 is dropped and the request goes as it did before.
 */
typedef void gate_reconsidered(struct gate_request *request, bool repeats);

/* For a 401, since a secret may have rotated. Returns whether `done` will be called. */
bool gate_reconsider(struct gate_request *request, gate_reconsidered *done);

/* Starts zeroed. The protocol frees what it holds. */
struct gate_reply {
    struct reply_filter *filter; /* for its body, or NULL */
    struct head_edits edits;
    bool changes_length; /* so the edits drop Content-Length */
};

enum gate_payload {
    PAYLOAD_NONE,
    PAYLOAD_BODY,
    PAYLOAD_UPGRADED,
};

/* For a final reply, or a 101. Returns NULL, or why it cannot be passed on. */
const char *gate_open_reply(struct gate_request *request, const struct head *head,
                            enum gate_payload payload, struct gate_reply *reply);

/* Takes secrets' values out of some of a reply's head or trailers, in place. */
void gate_scrub(char *text, size_t length);

/*
 * Refuses a request for a cause that the protocol has found, in place of gate_admit() or after it:
 * REASON_MALFORMED, REASON_WRONG_NAME or REASON_NO_RESOURCES. `why` may hold any bytes.
 */
void gate_reject(struct gate_request *request, enum reason reason, unsigned status, const char *why,
                 struct refusal *refusal);

/* Writes the request's one event. Harmless for a request that the gate has not seen. */
void gate_finish(struct gate_request *request);

/* A refusal that is no verdict and has no event, such as a server that cannot be reached. */
void refusal_set(struct refusal *refusal, unsigned status, const char *reason, const char *format,
                 ...) __attribute__((format(printf, 4, 5)));
