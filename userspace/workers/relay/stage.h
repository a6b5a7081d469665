/* One step that a reply's body, or the server's side of an upgraded connection, passes through. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct span {
    const char *data;
    size_t size;
};

/* The first member of its owner. */
struct stage {
    /*
     * Takes all of `*bytes`, and puts there what may go on now: a part of them, or memory of its
     * own that lasts until the next call. With `is_last` it holds nothing back. Returns NULL, or a
     * static text that says why the reply must break off.
     */
    const char *(*pass)(struct stage *stage, struct span *bytes, bool is_last);
    void (*free)(struct stage *stage);
};
