/* RFC 6455 has the frames. The first byte of each message is Kubernetes's channel. */
#include "cli/kubectl/exec.h"

#include <event2/buffer.h>
#include <llhttp.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "cli/kubectl/proxy.h"

#define MAX_LINE_BYTES (16 << 20)
#define MAX_FRAME_BYTES (1 << 20)
#define MAX_CONTROL_BYTES 125
#define MAX_HEADER_BYTES 10
#define READS_AT_A_TIME 64

#define FINAL 0x80
#define MASKED 0x80

enum opcode {
    OPCODE_CONTINUATION = 0,
    OPCODE_BINARY = 2,
    OPCODE_CLOSE = 8,
    OPCODE_PING = 9,
    OPCODE_PONG = 10,
};

enum channel {
    CHANNEL_UNKNOWN = -1,
    CHANNEL_OUTPUT = 1,
    CHANNEL_MESSAGES = 2,
    CHANNEL_STATUS = 3,
};

struct text {
    char bytes[2048];
    size_t size;
};

struct exec {
    int fd;
    pid_t kubectl;        /* if there is one, `fd` is its standard input and output */
    int kubectl_messages; /* and this file its standard error */
    llhttp_t parser;
    bool is_upgraded, has_ended;
    const char *fault;
    int channel;
    struct evbuffer *frames, *output;
    struct text messages, status; /* the second is also the body of a refusal */
};

static void text_add(struct text *text, const void *bytes, size_t size)
{
    size = MIN(size, sizeof(text->bytes) - 1 - text->size);
    memcpy(text->bytes + text->size, bytes, size);
    text->size += size;
}

static int on_body(llhttp_t *parser, const char *bytes, size_t size)
{
    text_add(&((struct exec *)parser->data)->status, bytes, size);
    return 0;
}

static int on_complete(llhttp_t *parser)
{
    ((struct exec *)parser->data)->has_ended = parser->status_code != 101;
    return 0;
}

struct exec *exec_open(int fd, const char *path)
{
    static const llhttp_settings_t settings = {.on_body = on_body,
                                               .on_message_complete = on_complete};
    /* The key and the mask guard caches against a web page's script, and are no secret. */
    AUTO_FREE char *request = xasprintf(
        "GET %s HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
        "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: a3ViZWN0bGVncmVzc2N0bA==\r\n"
        "Sec-WebSocket-Protocol: v5.channel.k8s.io\r\n\r\n",
        path);
    struct exec *exec = xcalloc(1, sizeof(*exec));

    *exec = (struct exec){.fd = fd, .frames = evbuffer_new(), .output = evbuffer_new()};
    llhttp_init(&exec->parser, HTTP_RESPONSE, &settings);
    exec->parser.data = exec;
    exec->has_ended = send(fd, request, strlen(request), MSG_NOSIGNAL) != (ssize_t)strlen(request);
    return exec;
}

static int spawn(char *const *arguments, int stream, int messages, pid_t *pid)
{
    posix_spawn_file_actions_t actions;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, stream, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, stream, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, messages, STDERR_FILENO);

    const int code = posix_spawnp(pid, arguments[0], &actions, NULL, arguments, environ);

    posix_spawn_file_actions_destroy(&actions);
    return -code;
}

int exec_spawn(char *const *arguments, struct exec **exec)
{
    AUTO_CLOSE int messages = memfd_create("kubectl", MFD_CLOEXEC);
    int ends[2];
    pid_t pid;

    if (messages < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;

    AUTO_CLOSE int own = ends[0];
    AUTO_CLOSE const int its = ends[1];
    const int result = spawn(arguments, its, messages, &pid);

    if (result < 0)
        return result;
    *exec = xcalloc(1, sizeof(**exec));
    **exec = (struct exec){.fd = TAKE_FD(own),
                           .kubectl = pid,
                           .kubectl_messages = TAKE_FD(messages),
                           .is_upgraded = true,
                           .frames = evbuffer_new(),
                           .output = evbuffer_new()};
    return 0;
}

int exec_fd(const struct exec *exec)
{
    return exec->fd;
}

const char *exec_messages(const struct exec *exec)
{
    return exec->messages.bytes;
}

static void answer_ping(const struct exec *exec, const uint8_t *payload, size_t size)
{
    uint8_t pong[6 + MAX_CONTROL_BYTES] = {FINAL | OPCODE_PONG, MASKED | (uint8_t)size};

    memcpy(pong + 6, payload, size);
    send(exec->fd, pong, 6 + size, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void take_data(struct exec *exec, const uint8_t *payload, size_t size)
{
    if (exec->channel == CHANNEL_UNKNOWN && size) {
        exec->channel = *payload++;
        size--;
    }
    if (exec->channel == CHANNEL_OUTPUT)
        evbuffer_add(exec->output, payload, size);
    else if (exec->channel == CHANNEL_MESSAGES)
        text_add(&exec->messages, payload, size);
    else if (exec->channel == CHANNEL_STATUS)
        text_add(&exec->status, payload, size);
}

/* Returns false if there is no whole frame. */
static bool take_frame(struct exec *exec)
{
    uint8_t header[MAX_HEADER_BYTES] = {0};
    const size_t have = evbuffer_get_length(exec->frames);

    evbuffer_copyout(exec->frames, header, sizeof(header));

    const unsigned opcode = header[0] & ~FINAL;
    const size_t start = header[1] == 127 ? 10 : header[1] == 126 ? 4 : 2;
    uint64_t size = start == 2 ? header[1] : 0;

    for (size_t i = 2; i < start; i++)
        size = size << 8 | header[i];
    if (have < start)
        return false;
    if (header[1] & MASKED || size > (opcode < OPCODE_CLOSE ? MAX_FRAME_BYTES : MAX_CONTROL_BYTES))
        exec->fault = "it sent a bad WebSocket frame";
    if (exec->fault || have < start + size)
        return false;

    const uint8_t *payload = evbuffer_pullup(exec->frames, (ssize_t)(start + size)) + start;

    if (opcode == OPCODE_BINARY)
        exec->channel = CHANNEL_UNKNOWN;
    if (opcode == OPCODE_BINARY || opcode == OPCODE_CONTINUATION)
        take_data(exec, payload, size);
    else if (opcode == OPCODE_PING)
        answer_ping(exec, payload, size);
    exec->has_ended |= opcode == OPCODE_CLOSE;
    evbuffer_drain(exec->frames, start + size);
    return !exec->has_ended;
}

static void take_kubectl_messages(struct exec *exec)
{
    char bytes[sizeof(exec->messages.bytes)];
    const ssize_t got = pread(exec->kubectl_messages, bytes, sizeof(bytes), 0);

    if (got > 0)
        text_add(&exec->messages, bytes, (size_t)got);
}

/* Returns false if nothing has come. */
static bool receive(struct exec *exec)
{
    char bytes[65536];
    const ssize_t got = recv(exec->fd, bytes, sizeof(bytes), MSG_DONTWAIT);
    const char *frames = bytes;

    if (got <= 0) {
        exec->has_ended = got == 0 || (errno != EAGAIN && errno != EINTR);
        if (exec->has_ended && exec->kubectl)
            take_kubectl_messages(exec);
        return exec->has_ended;
    }
    if (!exec->is_upgraded) {
        const llhttp_errno_t result = llhttp_execute(&exec->parser, bytes, (size_t)got);

        exec->is_upgraded = result == HPE_PAUSED_UPGRADE;
        exec->has_ended |= result != HPE_OK && !exec->is_upgraded;
        if (!exec->is_upgraded)
            return true;
        frames = llhttp_get_error_pos(&exec->parser);
    }
    evbuffer_add(exec->kubectl ? exec->output : exec->frames, frames,
                 (size_t)(bytes + got - frames));
    while (take_frame(exec))
        continue;
    if (evbuffer_get_length(exec->output) > MAX_LINE_BYTES)
        exec->fault = "its answer has a line of more than 16 MiB";
    return true;
}

static int explain_end(const struct exec *exec, struct error *error)
{
    if (!exec->is_upgraded && exec->parser.status_code)
        return proxy_explain_refusal(exec->parser.status_code, exec->status.bytes, error);

    AUTO_JSON json_t *status = json_loads(exec->status.bytes, 0, NULL);
    const char *why = *exec_messages(exec) ? exec_messages(exec) : json_text(status, "message") ?: "";

    return error_set(error, -ECONNABORTED, "its answer broke off%s%.*s", *why ? ": " : "",
                     (int)strcspn(why, "\n"), why);
}

int exec_next(struct exec *exec, json_t **line, struct error *error)
{
    /* A flood with no line in it must not keep the caller from its time-outs. */
    for (int reads = 0; !exec->fault; reads++) {
        size_t size;
        AUTO_FREE char *text = evbuffer_readln(exec->output, &size, EVBUFFER_EOL_LF);
        AUTO_JSON json_t *json = text ? json_loadb(text, size, 0, NULL) : NULL;

        if (json_is_object(json)) {
            *line = TAKE_PTR(json);
            return 1;
        }
        if (text)
            exec->fault = "its answer is not JSON";
        else if (exec->has_ended)
            return explain_end(exec, error);
        else if (reads == READS_AT_A_TIME || !receive(exec))
            return 0;
    }
    return error_set(error, -EPROTO, "%s", exec->fault);
}

void exec_close(struct exec *exec)
{
    if (!exec)
        return;
    close(exec->fd);
    if (exec->kubectl) {
        kill(exec->kubectl, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(exec->kubectl, NULL, 0));
        close(exec->kubectl_messages);
    }
    evbuffer_free(exec->frames);
    evbuffer_free(exec->output);
    free(exec);
}
