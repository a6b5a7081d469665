/* Java reads no variable for this but one that it announces on every start. So its stores change.
 */
#pragma once

#include "platform/trust/covers.h"

/* Adds to the store of each Java that is in a usual place, or that `environment` points to. */
void java_trust(struct covers *covers, const struct strings *environment,
                const struct certificates *authorities);
