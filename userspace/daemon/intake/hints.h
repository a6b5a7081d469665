/* Adds to a denial's event what would permit it, while the policy that denied it is at hand. */
#pragma once

#include "daemon/sandbox.h"
#include "events/record.h"
#include "policy/hint.h"

/* The caller clears it. */
struct hint hints_for_denial(const struct sandbox *sandbox, const struct record *record);
