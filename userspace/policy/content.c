#include "policy/content.h"

#include <stdlib.h>

void request_content_clear(struct request_content *content)
{
    for (size_t i = 0; i < content->ref_count; i++)
        free(content->refs[i].name);
    free(content->refs);
    free(content->tool);
    *content = (struct request_content){0};
}
