#include "workers/dns/confine.h"

#include <sys/mman.h>

#include "base/cleanup.h"
#include "workers/confine.h"

static const int allowed[] = {SCMP_SYS(sendmsg)};

static const struct limited_call limited[] = {
    {SCMP_SYS(mmap), {2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0}},
    {SCMP_SYS(mprotect), {2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0}},
};

int dns_confine(struct error *error)
{
    return confine_worker(&(struct worker_confinement){.id = DNS_WORKER_ID,
                                                       allowed,
                                                       ARRAY_SIZE(allowed),
                                                       limited,
                                                       ARRAY_SIZE(limited),
                                                       .serves_workloads = true},
                          error);
}
