/*
 * The names by which Podman's containers know each other. Podman has no daemon to ask, but netavark
 * keeps a file for each network, from which aardvark-dns answers.
 */
#pragma once

#include <event2/event.h>

#include "api/directory_messages.h"
#include "base/error.h"

struct aardvark_container {
    char *id;
    struct api_container networks;
};

/* Starts zeroed. */
struct aardvark_containers {
    struct aardvark_container *items;
    size_t count;
};

/* Adds the containers in the file of one network. A line that is not whole and valid is left out.
 */
void aardvark_parse(const char *network, const char *text, struct aardvark_containers *containers);

/* The container with that id. One that is not there is added, with no network. */
struct api_container *aardvark_container(struct aardvark_containers *containers, const char *id);

void aardvark_containers_clear(struct aardvark_containers *containers);

/* Follows the files. `changed` is called from the loop, once netavark has finished a change. */
struct aardvark_watch;

int aardvark_watch_open(struct event_base *loop, void (*changed)(void *context), void *context,
                        struct aardvark_watch **out, struct error *error);

/* Reads every network. Returns false if a file was being written, and then `changed` follows. */
bool aardvark_watch_read(struct aardvark_watch *watch, struct aardvark_containers *containers);
