#include "cli/run/broker/uring.h"

#include <linux/io_uring.h>
#include <sys/syscall.h>

#include "cli/run/broker/as_user.h"

#ifndef IORING_SETUP_NO_MMAP
#define IORING_SETUP_NO_MMAP (1U << 14)
#endif

/* These would work in the broker's memory. Programs expect older kernels to refuse them too. */
#define REFUSED_FLAGS (IORING_SETUP_SQPOLL | IORING_SETUP_NO_MMAP)

/* These only save work, and would tie the ring to the process that enables it. */
#define SINGLE_ISSUER_FLAGS (IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN)

/* Above the number of io_uring_register()'s operations in any kernel so far. */
#define REGISTER_OPERATIONS 64

struct ring {
    unsigned entries;
    struct io_uring_params parameters;
    bool stays_disabled; /* the workload will enable it */
    int fd;
};

static int register_with(int ring, unsigned operation, void *argument, unsigned count)
{
    return syscall(SYS_io_uring_register, ring, operation, argument, count) < 0 ? -errno : 0;
}

/* A restriction lists what is allowed, and may not name what the kernel does not know. */
static int rule_out_sockets(int ring)
{
    struct io_uring_restriction allowed[1 + UINT8_MAX + 1 + REGISTER_OPERATIONS] = {
        {.opcode = IORING_RESTRICTION_SQE_FLAGS_ALLOWED, .sqe_flags = UINT8_MAX}};
    struct io_uring_probe probe = {0};
    unsigned count = 1;
    int result = register_with(ring, IORING_REGISTER_PROBE, &probe, 0);

    if (result < 0)
        return result;
    for (unsigned operation = 0; operation <= probe.last_op; operation++)
        if (operation != IORING_OP_SOCKET)
            allowed[count++] = (struct io_uring_restriction){.opcode = IORING_RESTRICTION_SQE_OP,
                                                             .sqe_op = (uint8_t)operation};
    for (uint8_t operation = 0; operation < REGISTER_OPERATIONS; operation++)
        allowed[count + operation] = (struct io_uring_restriction){
            .opcode = IORING_RESTRICTION_REGISTER_OP, .register_op = operation};
    result = -EINVAL;
    for (unsigned known = REGISTER_OPERATIONS; result == -EINVAL && known > 0; known--)
        result = register_with(ring, IORING_REGISTER_RESTRICTIONS, allowed, count + known);
    return result;
}

static long create(void *context)
{
    struct ring *ring = context;

    ring->fd = (int)syscall(SYS_io_uring_setup, ring->entries, &ring->parameters);
    if (ring->fd < 0)
        return -errno;

    const int result = rule_out_sockets(ring->fd);
    if (result < 0 || ring->stays_disabled)
        return result;
    return register_with(ring->fd, IORING_REGISTER_ENABLE_RINGS, NULL, 0);
}

static uint32_t flags_for(uint32_t asked)
{
    const uint32_t flags = (asked | IORING_SETUP_R_DISABLED) & ~IORING_SETUP_ATTACH_WQ;

    if (asked & IORING_SETUP_R_DISABLED)
        return flags;
    return (flags & ~SINGLE_ISSUER_FLAGS) |
           (asked & IORING_SETUP_DEFER_TASKRUN ? IORING_SETUP_COOP_TASKRUN : 0);
}

int64_t uring_set_up(const struct broker_context *context, const struct caller *caller)
{
    const struct call *call = caller->call;
    struct ring ring = {.entries = (unsigned)call->arguments[0], .fd = -1};

    if (call->is_32_bit)
        return -ENOSYS;
    if (call_read(call, call->arguments[1], &ring.parameters, sizeof(ring.parameters)) < 0)
        return -EFAULT;

    const uint32_t asked = ring.parameters.flags;
    if (asked & REFUSED_FLAGS)
        return asked & IORING_SETUP_SQPOLL ? -EPERM : -EINVAL;
    ring.stays_disabled = asked & IORING_SETUP_R_DISABLED;
    ring.parameters.flags = flags_for(asked);

    int64_t result =
        as_user_run(&(struct as_user){.user = context->user, .act = create, .context = &ring});

    ring.parameters.flags = asked;
    if (result == 0)
        result = call_write(call, call->arguments[1], &ring.parameters, sizeof(ring.parameters));
    if (result == 0)
        result = call_give_fd(call, ring.fd, true);
    closep(&ring.fd);
    return result;
}
