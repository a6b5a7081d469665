/* For a test that runs git. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

/* Leaves git none of the caller's settings. cmocka reads its own variable for each message. */
static inline void git_environment_clear(void)
{
    char format[16];

    snprintf(format, sizeof(format), "%s", getenv("CMOCKA_MESSAGE_OUTPUT") ?: "STDOUT");
    clearenv();
    setenv("CMOCKA_MESSAGE_OUTPUT", format, 1);
    setenv("PATH", "/usr/bin:/bin", 1);
    setenv("GIT_CONFIG_NOSYSTEM", "1", 1);
}
