/*
 * Which sandbox a word on a command line means. A sandbox's own name or id comes first, then what
 * its platform calls the workload, and last a container's name, which anyone who starts one picks.
 */
#pragma once

#include "model/config.h"

enum name_rank {
    NAME_RANK_NONE,
    NAME_RANK_CONTAINER_NAME,
    NAME_RANK_WORKLOAD, /* a container's id or 12 digits of it, a unit, a pod's uid or NS/NAME */
    NAME_RANK_OWN,
};

/* For the user `uid`, who is 0 for root. */
enum name_rank name_rank_of(const struct sandbox_config *config, const char *id, const char *word,
                            uint32_t uid);

struct name_candidate {
    void *sandbox;
    const char *id;
    const struct sandbox_config *config;
    bool is_stopped;
};

/* Starts zeroed but for the first two. It borrows all that it is offered. */
struct name_search {
    const char *word;
    uint32_t uid;
    struct name_match {
        struct name_candidate candidate;
        enum name_rank rank;
    } * matches;
    size_t count;
};

/* Offer each sandbox, oldest first. */
void name_search_offer(struct name_search *search, struct name_candidate candidate);

/* Frees the search. Fails with -EEXIST if the word is ambiguous; `sandbox` is NULL if none has it.
 */
int name_search_end(struct name_search *search, void **sandbox, struct error *error);
