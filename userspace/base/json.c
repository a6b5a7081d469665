#include "base/json.h"

#include "base/alloc.h"

static void *allocate(size_t size)
{
    return xreallocarray(NULL, size, 1);
}

void json_abort_without_memory(void)
{
    json_set_alloc_funcs(allocate, free);
}
