/*
 * egressctl-relay: judges the requests of one sandbox. The daemon starts it as root, in its cgroup
 * and in the sandbox's network namespace, and it confines itself before it reads a client's byte.
 */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "workers/confine.h"
#include "workers/relay/accept.h"
#include "workers/relay/asks.h"
#include "workers/relay/authority.h"
#include "workers/relay/control.h"
#include "workers/relay/gate.h"
#include "workers/relay/open_requests.h"
#include "workers/relay/proxies.h"
#include "workers/relay/rules.h"
#include "workers/relay/secrets/store.h"
#include "workers/relay/signature.h"
#include "workers/relay/signature_directory.h"
#include "workers/relay/stream.h"
#include "workers/relay/tls.h"

#define SETUP_WAIT_MS 10000
#define MAX_PEM_BYTES ((size_t)16 << 20)

/* For what a program sent just before it exited. */
#define FINISH_GRACE_NS (300 * NS_PER_MS)

/* Its memory is outside the workload's limits. This is for connections, on top of its policy. */
#define MAX_GROWTH_MB 512
#define MEMORY_CHECK_NS (50 * NS_PER_MS)

/* clang-format off */
static const int allowed[] = {
    SCMP_SYS(sendmsg), SCMP_SYS(shutdown), SCMP_SYS(getsockname), SCMP_SYS(getpeername),
    SCMP_SYS(poll), SCMP_SYS(ppoll), SCMP_SYS(epoll_create1), SCMP_SYS(getrusage),
};
/* clang-format on */

static const struct limited_call limited[] = {
    {SCMP_SYS(mmap), {2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0}},
    {SCMP_SYS(mprotect), {2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0}},
    {SCMP_SYS(fcntl), {1, SCMP_CMP_EQ, F_GETFL, 0}},
    {SCMP_SYS(fcntl), {1, SCMP_CMP_EQ, F_SETFL, 0}},
};

static bool is_told_to_finish;
static long policy_kb; /* what reading policies has added to the peak */

static long peak_kb(void)
{
    struct rusage usage = {0};

    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static int take_policy(const struct message *message)
{
    const long before = peak_kb();
    const int result = rules_receive(message);

    policy_kb += peak_kb() - before;
    gate_review_soon();
    return result;
}

static bool has_outgrown(long first_kb)
{
    static uint64_t next_ns;
    const uint64_t now = clock_ns(CLOCK_MONOTONIC_COARSE);

    if (now < next_ns)
        return false;
    next_ns = now + MEMORY_CHECK_NS;
    return peak_kb() - first_kb - policy_kb > MAX_GROWTH_MB * 1024L;
}

static int set_up(const struct message *message)
{
    struct relay_reader reader = relay_reader_of(message);
    const struct relay_setup *setup = relay_read(&reader, sizeof(*setup));
    const char *texts[SETUP_TEXTS];
    struct error error;

    if (!setup || !relay_read_texts(&reader, texts, SETUP_TEXTS))
        return -EBADMSG;
    proxies_configure(setup, texts);
    tls_configure(texts[SETUP_CA_CERT], texts[SETUP_CA_KEY], texts[SETUP_UPSTREAM_CA]);
    if (signature_configure(texts[SETUP_SIGN_KEY], texts[SETUP_SIGN_AGENT], &error) < 0)
        log_message("a relay refuses each request that it should sign: %s", error.text);
    return 0;
}

static int note_stand_in(const struct message *message)
{
    struct relay_reader reader = relay_reader_of(message);
    const struct relay_stand_in *stand_in = relay_read(&reader, sizeof(*stand_in));
    const char *name = stand_in ? relay_read_text(&reader) : NULL;

    if (!name)
        return -EBADMSG;
    proxies_add_stand_in(&stand_in->address, name);
    return 0;
}

static int take_secrets(const struct message *message)
{
    const int result = secrets_receive(message);

    explicit_bzero((void *)message->data, message->size);
    return result;
}

/* This may be called from inside the gate, and so touches no connection. */
static int obey(struct message *message)
{
    switch (message->type) {
    case RELAY_MESSAGE_SETUP:
        return set_up(message);
    case RELAY_MESSAGE_POLICY:
        return take_policy(message);
    case RELAY_MESSAGE_SECRETS:
        return take_secrets(message);
    case RELAY_MESSAGE_STAND_IN:
        return note_stand_in(message);
    case RELAY_MESSAGE_ANSWER:
    case RELAY_MESSAGE_READ_BODY:
        return asks_receive(message);
    case RELAY_MESSAGE_FINISH:
        is_told_to_finish = true;
        return 0;
    default:
        return -EBADMSG;
    }
}

static void finish(void)
{
    const uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + FINISH_GRACE_NS;
    const struct timeval grace = clock_timeval(FINISH_GRACE_NS + NS_PER_MS * 10);

    accept_stop();
    asks_refuse_all();
    event_base_loopexit(gate_loop(), &grace);
    while (stream_count() && clock_ns(CLOCK_MONOTONIC) < end_ns)
        event_base_loop(gate_loop(), EVLOOP_ONCE);
    gate_abandon();
    while (control_flush())
        event_base_loop(gate_loop(), EVLOOP_ONCE);
}

static void warm_up(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
    tls_warm_up();
}

static int start(uid_t id, struct error *error)
{
    const struct worker_confinement confinement = {.id = id,
                                                   allowed,
                                                   ARRAY_SIZE(allowed),
                                                   limited,
                                                   ARRAY_SIZE(limited),
                                                   .serves_workloads = true,
                                                   .outlives_daemon = true};

    prctl(PR_SET_NAME, "egressctl-relay");
    signal(SIGPIPE, SIG_IGN);
    json_object_seed(0); /* which reads a file */
    closefrom(RELAY_LISTENER_FD + RELAY_LISTENERS);

    const int result = gate_open(error) ?: tls_prepare(error) ?: confine_worker(&confinement, error)
                       ?: control_open(gate_loop(), obey, error);
    if (result < 0)
        return result;
    secrets_open(gate_loop(), control_channel);
    while (!rules_generation())
        if (!control_await(SETUP_WAIT_MS))
            return error_set(error, -EPIPE, "the daemon has sent it no policy");
    /* By then the first client's server has been dialled, and the work hides in that wait. */
    event_base_once(gate_loop(), -1, EV_TIMEOUT, warm_up, NULL, &(struct timeval){.tv_usec = 1000});
    return accept_start(error);
}

static int serve(uid_t id, struct error *error)
{
    const long first_kb = peak_kb();
    const int result = start(id, error);

    if (result < 0)
        return result;
    while (!is_told_to_finish) {
        if (event_base_loop(gate_loop(), EVLOOP_ONCE) != 0)
            return error_set(error, -EIO, "the event loop failed");
        if (has_outgrown(first_kb))
            return error_set(error, -ENOMEM, "its connections hold over %d MB, so it ends them all",
                             MAX_GROWTH_MB);
    }
    finish();
    return 0;
}

/* The file has the texts of a setup up to SETUP_SIGN_AGENT, each ending in NUL. */
static int check(const char *path, struct error *error)
{
    AUTO_FREE char *bytes = NULL;
    size_t size = 0;
    const int result = file_read_at(AT_FDCWD, path, MAX_PEM_BYTES, &bytes, &size);
    struct relay_reader reader =
        relay_reader_of(&(struct message){.size = size, .data = bytes ?: ""});
    const char *texts[SETUP_SIGN_AGENT + 1];

    if (result < 0 || !relay_read_texts(&reader, texts, ARRAY_SIZE(texts)))
        return error_errno(error, result ?: -EINVAL, "cannot read the certificates");
    return authority_check(texts[SETUP_CA_CERT], texts[SETUP_CA_KEY], texts[SETUP_UPSTREAM_CA],
                           error)
               ?: signature_configure(texts[SETUP_SIGN_KEY], texts[SETUP_SIGN_AGENT], error);
}

int main(int argc, char **argv)
{
    struct error error;
    int result;

    if (argc == 2 && strcmp(argv[1], "authority") == 0) {
        result = authority_print_new(&error);
    } else if (argc == 3 && strcmp(argv[1], "check") == 0) {
        result = check(argv[2], &error);
        if (result < 0)
            return printf("%s", error.text), EXIT_FAILURE;
    } else if (argc > 4 && strcmp(argv[1], "directory") == 0) {
        result = signature_directory_print(argv + 4, argv[2], strtol(argv[3], NULL, 10), &error);
        if (result < 0)
            return log_message("%s", error.text), EXIT_FAILURE;
    } else if (argc == 3 && strcmp(argv[1], "serve") == 0) {
        result = serve((uid_t)strtoul(argv[2], NULL, 10), &error);
    } else {
        log_message("only egressctl starts egressctl-relay");
        return 2;
    }
    if (result < 0)
        log_message("relay: %s", error.text);
    fflush(stdout);
    _exit(result < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
