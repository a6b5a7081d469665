#include "workers/relay/signature.h"

const char *signature_add(const char *host, uint16_t port, const struct head *head,
                          struct head_edits *edits)
{
    (void)host, (void)port, (void)head, (void)edits;
    return "the sandbox has no key to sign with";
}
