/* Reading the events file from its end. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* The offset just past the last whole line, or a negative errno. */
off_t tail_end_of_lines(int fd);

/* The sequence number of the last event that ends at or before `end`; 0 if there is none. */
uint64_t tail_last_seq(int fd, off_t end);
