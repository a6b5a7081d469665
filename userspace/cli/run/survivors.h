/* The processes that the command left running, which end with the sandbox. */
#pragma once

#include <sys/types.h>

/* Prints a notice that names them, if there are any. Call it before init ends. */
void survivors_announce(int cgroup, pid_t init);
