/* Answers the API server's AdmissionReviews. Anyone who reaches the Service can send one. */
#pragma once

#include "platform/webhook/admission.h"

struct webhook_reviewer {
    const struct kube_api *api;
    const char *home;
    const char *image, *mirrors; /* as webhook_inject_check() takes them */
    webhook_step *step;          /* may be NULL */
};

/* Both return the AdmissionReview to answer with, or NULL if `review` is none. */
json_t *webhook_mutate(const struct webhook_reviewer *reviewer, const json_t *review);
json_t *webhook_validate(const struct webhook_reviewer *reviewer, const json_t *review);
