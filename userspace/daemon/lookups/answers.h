/* What an answer opens, and which of its addresses the workload gets. */
#pragma once

#include "daemon/lookups/standing.h"

/* An answer while it is judged. */
struct vetting {
    struct lookup_judge *judge;
    const struct dns_question *question;
    const struct standing *standing;
    struct dns_ruling *ruling;
};

/* `step`, `deadline` and the result are those of lookup_judge_rule(). */
bool answers_vet(const struct vetting *vetting, size_t *step, uint64_t deadline);

/* Learns the address under each origin that may reach it. Returns how many, or a negative errno. */
int answers_open_address(const struct lookup_judge *judge, const struct dns_question *question,
                         const struct standing *standing, struct policy_target target);
