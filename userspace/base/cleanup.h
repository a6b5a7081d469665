/* Scope-bound ownership. TAKE_PTR and TAKE_FD move it out, on success only. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

#define CLEANUP(function) __attribute__((cleanup(function)))

/* Defines FUNCTIONp(), for `CLEANUP(FUNCTIONp) TYPE variable = NULL;`. */
#define DEFINE_CLEANUP(type, function)                                                             \
    static inline void function##p(__typeof__(type) *pointer)                                      \
    {                                                                                              \
        if (*pointer)                                                                              \
            function(*pointer);                                                                    \
    }

static inline void freep(void *pointer)
{
    free(*(void **)pointer);
}

static inline void closep(const int *fd)
{
    const int saved = errno;

    if (*fd >= 0)
        close(*fd);
    errno = saved;
}

DEFINE_CLEANUP(FILE *, fclose)
DEFINE_CLEANUP(DIR *, closedir)

#define AUTO_FREE CLEANUP(freep)
#define AUTO_CLOSE CLEANUP(closep)
#define AUTO_FCLOSE CLEANUP(fclosep)

#define TAKE(variable, empty)                                                                      \
    ({                                                                                             \
        __typeof__(variable) taken_ = (variable);                                                  \
        (variable) = (empty);                                                                      \
        taken_;                                                                                    \
    })
#define TAKE_PTR(variable) TAKE(variable, NULL)
#define TAKE_FD(variable) TAKE(variable, -1)
