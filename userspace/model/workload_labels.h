/*
 * The labels of a container or a pod. They go into each event, so there are limits, and what does
 * not fit is left out: no label is a reason to leave a workload unenforced.
 */
#pragma once

#include "base/fields.h"

#define WORKLOAD_LABEL_MAX_BYTES 512 /* of a key with its value */
#define WORKLOAD_LABELS_MAX_BYTES 4096
/* This label counts those that were left out. */
#define WORKLOAD_LABELS_OMITTED "egressctl.omitted-labels"
/* A pod whose sandbox has this label, as "true", is locked down for as long as it does. */
#define WORKLOAD_LABEL_LOCKDOWN "egressctl/lockdown"

/*
 * As many of an object's strings as fit, in the order of their keys. A Compose project's and
 * egressctl's own are the last to go, and the longest the first. Takes NULL.
 */
struct labels workload_labels_fit(const json_t *object);

/* For a struct labels that is read in that way. */
extern const struct field_type field_workload_labels;
