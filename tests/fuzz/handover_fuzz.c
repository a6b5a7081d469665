/*
 * A member's job, from the socket to what root accepts of it. An input is the strings of a job,
 * after a few bytes that fill in a valid header or patch any part of it.
 */
#include <fcntl.h>
#include <sys/socket.h>

#include "base/message.h"
#include "base/secret_read.h"
#include "cli/run/handover.h"
#include "cli/run/member_job.h"
#include "fuzz.h"

#define MEMBER 1000
#define HARD_LIMIT 1000

struct recipe {
    uint8_t word_count, fd_count;
    uint8_t extra_fd; /* 1 adds a socket, and 2 a file */
    struct {
        uint8_t high, low, value;
    } patches[4];
};

static void open_pair(int ends[2])
{
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
}

/* The sender's own header, with its descriptors, so that this file need not know the layout. */
static void make_header(const struct recipe *recipe, struct message *header)
{
    static char word[] = "word";
    char *command[UINT8_MAX + 1] = {0};
    CLEANUP(job_clear) struct job job = JOB_EMPTY;
    int ends[2];

    job.command = command;
    for (size_t i = 0; i < recipe->word_count; i++)
        command[i] = word;
    for (; job.passed.count < recipe->fd_count % 4U; job.passed.count++) {
        job.passed.numbers[job.passed.count] = (int)job.passed.count + 3;
        job.passed.fds[job.passed.count] = open("/dev/null", O_RDONLY);
    }
    if (recipe->extra_fd == 1 || recipe->extra_fd == 2)
        job.events =
            recipe->extra_fd == 1 ? socket(AF_UNIX, SOCK_DGRAM, 0) : open("/dev/null", O_WRONLY);
    open_pair(ends);
    REQUIRE(handover_send(ends[0], &job, HANDOVER_FROM_MEMBER) == 0);
    REQUIRE(message_receive(ends[1], (struct message_limits){1 << 20, MESSAGE_FDS_MAX}, header) ==
            0);
    close(ends[0]);
    close(ends[1]);
    for (size_t i = 0; i < ARRAY_SIZE(recipe->patches); i++) {
        const size_t at = (size_t)recipe->patches[i].high << 8 | recipe->patches[i].low;

        if (at < header->size)
            ((uint8_t *)header->data)[at] = recipe->patches[i].value;
    }
}

static void check_request(const struct api_attach *request)
{
    static const char *const roots[] = {"cgroup",        "netns",         "interface",  "owner",
                                        "workload",      "workload_path", "hosts_file", "container",
                                        "pod",           "docker_socket", "brokered",   "search",
                                        "secret_values", "podman_network"};
    AUTO_JSON json_t *json = fields_write(api_attach_fields, request);

    REQUIRE(request->config.member_uid == MEMBER);
    REQUIRE(request->policy.packed && !request->policy.text && !request->policy.ceiling);
    for (size_t i = 0; i < ARRAY_SIZE(roots); i++)
        REQUIRE(!json_object_get(json, roots[i]));
    for (size_t i = 0; i < request->config.secrets.count; i++)
        REQUIRE(request->config.secrets.items[i].source);
}

static void check_admitted(const struct job *job, const struct recipe *recipe)
{
    check_request(&job->request);
    REQUIRE(job->command[0] && !job->policy_files.count && !getenv("EGRESSCTL_DIR"));
    REQUIRE(job->events < 0 || recipe->extra_fd != 1);
    for (int resource = 0; resource < RLIM_NLIMITS; resource++)
        REQUIRE(job->inheritance.limits[resource].rlim_cur <= HARD_LIMIT &&
                job->inheritance.limits[resource].rlim_max <= HARD_LIMIT);
    for (size_t i = 0; i < job->passed.count; i++)
        REQUIRE(job->passed.numbers[i] > STDERR_FILENO && job->passed.fds[i] >= 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct launcher_caller caller = {MEMBER, MEMBER, {{0}}};
    CLEANUP(message_clear) struct message header = {0};
    CLEANUP(job_clear) struct job job = JOB_EMPTY;
    struct recipe recipe;
    struct error error;
    int ends[2];

    if (size < sizeof(recipe))
        return 0;
    memcpy(&recipe, data, sizeof(recipe));
    unsetenv("EGRESSCTL_DIR");
    for (int resource = 0; resource < RLIM_NLIMITS; resource++)
        caller.limits[resource].rlim_max = HARD_LIMIT;
    make_header(&recipe, &header);

    const struct message strings = {header.type + 1, size - sizeof(recipe),
                                    .data = data + sizeof(recipe)};

    open_pair(ends);
    REQUIRE(message_send(ends[0], &header) == 0 && message_send(ends[0], &strings) == 0);
    close(ends[0]);
    if (handover_receive(ends[1], &job, HANDOVER_FROM_MEMBER) == 0 &&
        member_job_admit(&job, &caller, &error) == 0)
        check_admitted(&job, &recipe);
    close(ends[1]);
    return 0;
}
