/* `gh` and git-lfs show nothing of an error but the `message` of a JSON body. */
#pragma once

#include "workers/relay/bodies/body.h"

/* False unless the request accepts a media type of GitHub's API or of Git LFS. */
bool json_refusal(const struct head *head, unsigned status, const char *text,
                  struct own_reply *reply);
