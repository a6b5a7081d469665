#include "cli/run/broker/call.h"

#include <fcntl.h>
#include <linux/net.h>
#include <seccomp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/cleanup.h"

#define X32_CALL_BIT 0x40000000

static const struct {
    const char *name;
    int number;           /* on this architecture */
    unsigned multiplexed; /* its number in socketcall() */
    size_t argument_count;
} kinds[] = {
    [CALL_SOCKET] = {"socket", SYS_socket, SYS_SOCKET, 3},
    [CALL_SOCKETPAIR] = {"socketpair", SYS_socketpair, SYS_SOCKETPAIR, 4},
    [CALL_CONNECT] = {"connect", SYS_connect, SYS_CONNECT, 3},
    [CALL_SENDTO] = {"sendto", SYS_sendto, SYS_SENDTO, 6},
    [CALL_SENDMSG] = {"sendmsg", SYS_sendmsg, SYS_SENDMSG, 3},
    [CALL_SENDMMSG] = {"sendmmsg", SYS_sendmmsg, SYS_SENDMMSG, 4},
    [CALL_GETSOCKOPT] = {"getsockopt", SYS_getsockopt, SYS_GETSOCKOPT, 5},
    [CALL_IO_URING_SETUP] = {"io_uring_setup", SYS_io_uring_setup, UINT32_MAX, 0},
};

static int decode_32_bit(struct call *call, uint32_t architecture, int number)
{
    AUTO_FREE char *name = seccomp_syscall_resolve_num_arch(architecture, number);
    if (!name)
        return -ENOSYS;

    call->is_multiplexed = strcmp(name, "socketcall") == 0;
    for (size_t i = 0; architecture != SCMP_ARCH_X32 && i < ARRAY_SIZE(call->arguments); i++)
        call->arguments[i] &= UINT32_MAX;
    for (enum call_kind kind = CALL_SOCKET; kind < ARRAY_SIZE(kinds); kind++)
        if (call->is_multiplexed ? call->arguments[0] == kinds[kind].multiplexed
                                 : strcmp(name, kinds[kind].name) == 0)
            call->kind = kind;
    if (!call->is_multiplexed)
        return 0;
    return call_read_words(call, call->arguments[1], call->arguments,
                           kinds[call->kind].argument_count);
}

static int decode(struct call *call, const struct seccomp_data *data)
{
    const uint32_t architecture =
        data->arch == SCMP_ARCH_X86_64 && data->nr & X32_CALL_BIT ? SCMP_ARCH_X32 : data->arch;

    memcpy(call->arguments, data->args, sizeof(call->arguments));
    call->is_32_bit = architecture != seccomp_arch_native();
    if (call->is_32_bit)
        return decode_32_bit(call, architecture, data->nr);
    for (enum call_kind kind = CALL_SOCKET; kind < ARRAY_SIZE(kinds); kind++)
        if (data->nr == kinds[kind].number)
            call->kind = kind;
    return 0;
}

int call_receive(int listener, struct call *call)
{
    for (;;) {
        struct seccomp_notif notice = {0};

        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &notice) < 0)
            return -errno;
        *call = (struct call){.listener = listener, .id = notice.id, .thread = (pid_t)notice.pid};

        const int result = decode(call, &notice.data);
        if (result == 0)
            return 0;
        call_finish(call, result);
    }
}

void call_finish(const struct call *call, int64_t result)
{
    struct seccomp_notif_resp response = {.id = call->id};

    if (result == CALL_CONTINUE)
        response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else if (result < 0)
        response.error = (int32_t)result;
    else
        response.val = result;
    ioctl(call->listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

bool call_is_waiting(const struct call *call)
{
    return ioctl(call->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) == 0;
}

int call_read(const struct call *call, uint64_t address, void *data, size_t size)
{
    const struct iovec ours = {data, size}, theirs = {(void *)(uintptr_t)address, size};

    return process_vm_readv(call->thread, &ours, 1, &theirs, 1, 0) == (ssize_t)size ? 0 : -EFAULT;
}

int call_write(const struct call *call, uint64_t address, const void *data, size_t size)
{
    const struct iovec ours = {(void *)data, size}, theirs = {(void *)(uintptr_t)address, size};

    if (!call_is_waiting(call))
        return -EFAULT;
    return process_vm_writev(call->thread, &ours, 1, &theirs, 1, 0) == (ssize_t)size ? 0 : -EFAULT;
}

int call_read_words(const struct call *call, uint64_t address, uint64_t *words, size_t count)
{
    const int result = call_read(call, address, words, count * call_word_size(call));

    for (size_t i = count; call->is_32_bit && i-- > 0;) {
        uint32_t word;

        memcpy(&word, (const char *)words + i * sizeof(word), sizeof(word));
        words[i] = word;
    }
    return result;
}

int call_give_fd(const struct call *call, int fd, bool close_on_exec)
{
    const struct seccomp_notif_addfd request = {
        .id = call->id, .srcfd = (uint32_t)fd, .newfd_flags = close_on_exec ? O_CLOEXEC : 0};
    const int number = ioctl(call->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &request);

    return number < 0 ? -errno : number;
}
