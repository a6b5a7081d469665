/* One system call that waits for the broker, as seccomp hands it over. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum call_kind {
    CALL_OTHER,
    CALL_SOCKET,
    CALL_SOCKETPAIR,
    CALL_CONNECT,
    CALL_SENDTO,
    CALL_SENDMSG,
    CALL_SENDMMSG,
    CALL_GETSOCKOPT,
    CALL_IO_URING_SETUP,
};

struct call {
    int listener;
    uint64_t id;
    pid_t thread;
    enum call_kind kind;
    uint64_t arguments[6];
    bool is_32_bit;
    bool is_multiplexed; /* by socketcall(), whose arguments the caller can still change */
};

/* In place of a result: the kernel makes the call after all, and reads its memory anew. */
#define CALL_CONTINUE INT64_MIN

/* Waits for the next call. -ENOENT if a signal took it back, or if no process is left. */
int call_receive(int listener, struct call *call);

/* `result` is what the call returns, a negative errno, or CALL_CONTINUE. */
void call_finish(const struct call *call, int64_t result);

/* While it is true, `thread` has not been reused. */
bool call_is_waiting(const struct call *call);

/* The caller's memory. Both return 0 or -EFAULT. */
int call_read(const struct call *call, uint64_t address, void *data, size_t size);
int call_write(const struct call *call, uint64_t address, const void *data, size_t size);

/* Reads an array of the caller's longs or pointers. */
int call_read_words(const struct call *call, uint64_t address, uint64_t *words, size_t count);

static inline size_t call_word_size(const struct call *call)
{
    return call->is_32_bit ? sizeof(uint32_t) : sizeof(uint64_t);
}

/* Gives the caller a copy of `fd`. Returns its number there, or a negative errno. */
int call_give_fd(const struct call *call, int fd, bool close_on_exec);
