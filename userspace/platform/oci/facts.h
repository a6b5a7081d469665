/*
 * What an engine knows of a container, and who set each part. Engines merge the image's labels and
 * variables into the container's own, so only a comparison with the image tells them apart.
 */
#pragma once

#include "api/messages.h"

#define POLICY_LABEL "egressctl.policy"
#define CEILING_LABEL "egressctl.ceiling"
#define LEASE_LABEL "egressctl.for"
#define POLICY_VARIABLE "EGRESSCTL_POLICY"

/* Starts zeroed, and owns all. Any may be NULL. */
struct container_facts {
    char *name;
    char *directory;        /* lasts as long as the container */
    json_t *labels;         /* an object */
    json_t *environment;    /* an array of NAME=VALUE */
    json_t *image;          /* its configuration */
    json_t *command;        /* the words that created it, which only Podman keeps */
    bool is_image_unknown;  /* so that it may have set anything */
    bool may_be_build_step; /* and so have its variables from a Dockerfile's ARG */
};

void container_facts_clear(struct container_facts *facts);

/* Whether the label is, or looks like, one by which a container chooses. */
bool container_label_is_ours(const char *key);

/* Whether there is anything to compare with its image. */
bool container_facts_need_image(const struct container_facts *facts);

/* For an image that the engine's files lack. Fails if the container chooses anything. */
int container_facts_do_without_image(struct container_facts *facts, const char *image,
                                     struct error *error);

/* Reads an image's configuration or manifest. NULL also if an engine might read it differently. */
json_t *container_facts_load(const char *path);

enum setter {
    SET_BY_NOBODY,
    SET_BY_OPERATOR,
    SET_BY_IMAGE,
    SET_BY_EITHER, /* the image has that value, and the operator may have given it too */
};

struct setting {
    const char *value;
    enum setter by;
    bool overrides_image;
};

struct setting container_facts_label(const struct container_facts *facts, const char *key);
struct setting container_facts_variable(const struct container_facts *facts, const char *name);

/* The name and the labels for its sandbox. The caller frees them with container_identity_clear().
 */
struct api_relabel container_facts_identity(const struct container_facts *facts);
void container_identity_clear(struct api_relabel *identity);

/* Puts the same in a config that has none yet. */
void container_facts_label_config(const struct container_facts *facts,
                                  struct sandbox_config *config);
