/* The class id of the filter on a sandbox's loopback is its slot, and may have this bit too. */
#pragma once

/* The stamp is attached there, so a frame that lacks one was written. */
#define LOOPBACK_IS_STAMPED 0x8000
