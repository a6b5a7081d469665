/* Chromium and its kin read neither the system's store nor a variable, but obey a managed policy.
 */
#pragma once

#include "platform/trust/covers.h"

void chromium_trust(struct covers *covers, const struct certificates *authorities);
