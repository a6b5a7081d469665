/* The loop of `watch`. Its thread draws, and never waits on the source. */
#pragma once

#include "cli/watch/options.h"
#include "cli/watch/source.h"

/* Threads use both until the process ends. Returns the exit status. */
int screen_run(const struct watch_options *options, struct source *source);
