#include "cli/kubectl/proxy.h"

#include <event2/http.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/unix_http.h"

#define LOGIN_MS 300000
#define PAGE_ITEMS "500"
#define BUSY_TRIES 5
#define BUSY_MS 1000
#define METADATA_ONLY "Accept: application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1\r\n"

static struct {
    pid_t pid;
    int output, messages; /* its standard output and error */
    char *socket;
    int timeout_ms;
    atomic_bool has_logged_in;
    pthread_t copier;
} proxy;

char *proxy_escape(const char *text)
{
    return evhttp_uriencode(text, -1, false);
}

/* After the login, it only logs failures that its replies tell of too. */
static void *copy_messages(void *unused)
{
    char bytes[4096];

    for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(proxy.messages, bytes, sizeof(bytes)))) > 0;)
        if (!proxy.has_logged_in)
            file_write_all(STDERR_FILENO, bytes, (size_t)got);
    return unused;
}

/* `watch` takes its signals from a descriptor, so no other thread may get them. */
static int start_copier(void)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    const int code = pthread_create(&proxy.copier, NULL, copy_messages, NULL);

    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return -code;
}

static void stop(void)
{
    kill(proxy.pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(proxy.pid, NULL, 0));
}

static void become_kubectl(char **arguments, pid_t parent, int output, int messages)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
        dup2(output, STDOUT_FILENO) >= 0 && dup2(messages, STDERR_FILENO) >= 0)
        execvp(arguments[0], arguments);
    log_message("cannot run kubectl: %s", strerror(errno));
    _exit(1);
}

static int spawn(const struct strings *flags, const char *socket)
{
    const char *const own[] = {
        "kubectl",       "proxy", "--append-server-path", "--keepalive=30s", "--reject-paths=^$",
        "--unix-socket", socket};
    AUTO_FREE char **arguments = xcalloc(ARRAY_SIZE(own) + flags->count + 1, sizeof(char *));
    const pid_t parent = getpid();
    int output[2], messages[2];

    memcpy(arguments, own, sizeof(own));
    for (size_t i = 0; i < flags->count; i++)
        arguments[ARRAY_SIZE(own) + i] = flags->items[i];
    if (pipe2(output, O_CLOEXEC) < 0 || pipe2(messages, O_CLOEXEC) < 0 || (proxy.pid = fork()) < 0)
        return -errno;
    if (proxy.pid == 0)
        become_kubectl(arguments, parent, output[1], messages[1]);
    close(output[1]);
    close(messages[1]);
    proxy.output = output[0];
    proxy.messages = messages[0];
    atexit(stop);
    return start_copier();
}

/* It prints a line once it listens. */
static int await_socket(const char *socket, struct error *error)
{
    char line[256];

    while (TEMP_FAILURE_RETRY(read(proxy.output, line, sizeof(line))) > 0) {
        const int fd = open(socket, O_PATH | O_CLOEXEC);

        if (fd >= 0) {
            proxy.socket = xasprintf("/proc/self/fd/%d", fd);
            return 0;
        }
    }
    pthread_join(proxy.copier, NULL);
    return error_set(error, -ECONNREFUSED, "'kubectl proxy' did not start");
}

int proxy_start(const struct strings *flags, int timeout_ms, struct error *error)
{
    AUTO_FREE char *directory = xasprintf("%s/egressctl-XXXXXX", getenv("TMPDIR") ?: "/tmp");

    if (!mkdtemp(directory))
        return error_errno(error, -errno, "cannot create %s", directory);

    AUTO_FREE char *socket = xasprintf("%s/api", directory);
    int result = spawn(flags, socket);

    proxy.timeout_ms = timeout_ms;
    result =
        result < 0 ? error_errno(error, result, "cannot run kubectl") : await_socket(socket, error);
    /* The socket acts with the user's credentials. With no name, it is this process's alone. */
    unlink(socket);
    rmdir(directory);
    return result;
}

void proxy_end_login(void)
{
    proxy.has_logged_in = true;
}

int proxy_connect(struct error *error)
{
    const int fd = unix_http_connect(
        proxy.socket, proxy.has_logged_in ? proxy.timeout_ms : MAX(LOGIN_MS, proxy.timeout_ms));

    return fd < 0 ? error_errno(error, fd, "cannot reach 'kubectl proxy'") : fd;
}

int proxy_explain_refusal(int status, const char *body, struct error *error)
{
    AUTO_JSON json_t *json = json_loads(body, 0, NULL);
    const char *message = json_text(json, "message") ?: body;
    const int code = status == 401   ? -EACCES
                     : status == 403 ? -EPERM
                     : status == 404 ? -ENOENT
                     : status == 429 ? -EAGAIN
                                     : -EIO;

    if (!*message)
        return error_set(error, code,
                         "the API server cannot be reached, or failed with the status %d", status);
    return error_set(error, code, "%.*s", (int)strcspn(message, "\n"), message);
}

static int call_once(const char *path, const char *headers, const char *body, json_t **reply,
                     struct error *error)
{
    AUTO_CLOSE const int fd = proxy_connect(error);
    AUTO_FREE char *text = NULL;

    if (fd < 0)
        return fd;

    const int status = unix_http_send(fd, body ? "POST" : "GET", path, headers, body)
                           ?: unix_http_receive(fd, &text);

    if (status > 0 && status / 100 != 2)
        return proxy_explain_refusal(status, text ?: "", error);
    *reply = text ? json_loads(text, 0, NULL) : NULL;
    return *reply ? 0 : error_set(error, -ETIMEDOUT, "the API server did not answer");
}

static int call(const char *path, const char *headers, const char *body, json_t **reply,
                struct error *error)
{
    for (int tries = 1;; tries++) {
        const int result = call_once(path, headers, body, reply, error);

        if (result != -EAGAIN || tries == BUSY_TRIES)
            return result;
        poll(NULL, 0, tries * BUSY_MS);
    }
}

int proxy_call(const char *path, const json_t *body, json_t **reply, struct error *error)
{
    AUTO_FREE char *text = body ? json_dumps(body, JSON_COMPACT) : NULL;

    return call(path, "", text, reply, error);
}

int proxy_list(const char *path, bool is_metadata_only, void (*take)(void *context, json_t *item),
               void *context, struct error *error)
{
    AUTO_FREE char *token = xstrdup("");

    do {
        AUTO_FREE char *whole = xasprintf("%s&limit=" PAGE_ITEMS "&continue=%s", path, token);
        AUTO_JSON json_t *page = NULL;
        const int result = call(whole, is_metadata_only ? METADATA_ONLY : "", NULL, &page, error);
        json_t *item;
        size_t index;

        if (result < 0)
            return result;
        json_array_foreach(json_object_get(page, "items"), index, item)
            take(context, item);
        free(TAKE(token,
                  proxy_escape(json_text(json_object_get(page, "metadata"), "continue") ?: "")));
    } while (*token);
    return 0;
}
