/* What a process can still do once it is confined as the DNS worker is. */
#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/cleanup.h"
#include "workers/dns/confine.h"

#define NOT_CONFINED 255

struct call {
    long number;
    long arguments[6];
};

/* The call's errno, or 0, in a child process. */
static int outcome(const struct call *call, bool confined)
{
    const long *with = call->arguments;
    const pid_t child = fork();
    struct error error;
    int status = -1;

    if (child == 0) {
        if (confined && dns_confine(&error) < 0)
            _exit(NOT_CONFINED);
        _exit(syscall(call->number, with[0], with[1], with[2], with[3], with[4], with[5]) < 0
                  ? errno
                  : 0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void it_cannot_reach_beyond_its_sockets(void **state)
{
    const struct call calls[] = {
        {SYS_openat, {AT_FDCWD, (long)"/", O_RDONLY}},
        {SYS_execve, {(long)"/nonexistent"}},
        {SYS_clone, {SIGCHLD}},
        {SYS_kill, {0, 0}},
        {SYS_unshare, {0}},
        {SYS_bpf, {-1}},
        {SYS_socket, {AF_UNIX, SOCK_STREAM}},
        {SYS_socket, {AF_NETLINK, SOCK_RAW}},
        {SYS_socket, {AF_INET, SOCK_RAW, 1}},
        {SYS_mmap, {0, 4096, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1}},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
        assert_int_not_equal(outcome(&calls[i], false), EPERM);
        assert_int_equal(outcome(&calls[i], true), EPERM);
    }
}

static void it_can_open_a_socket_for_a_query(void **state)
{
    (void)state;
    assert_int_equal(outcome(&(struct call){SYS_socket, {AF_INET, SOCK_DGRAM}}, true), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_cannot_reach_beyond_its_sockets),
        cmocka_unit_test(it_can_open_a_socket_for_a_query),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
