/* sock, as a static binary: nothing that a preloaded library or glibc could have a say in. */
#include "sock.c" /* NOLINT(bugprone-suspicious-include) */
