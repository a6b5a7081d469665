/* What a container chooses by its labels, within its runtime entry. */
#pragma once

#include "cli/sandbox_options.h"
#include "platform/oci/facts.h"

/*
 * Changes the entry's options, which then point into `facts`. A value that the image has too can
 * only narrow, and the config's `notice` says so.
 */
int oci_choice_apply(const struct container_facts *facts, struct sandbox_options *options,
                     struct error *error);
