/* Takes over what format 1 kept beside the store: the containers that were not running. */
#pragma once

#include "model/store.h"

/* `sandboxes` is what store_load() gave. A file that cannot be brought in stays for the next try.
 */
void migrate_instance(struct stored_sandboxes *sandboxes);
