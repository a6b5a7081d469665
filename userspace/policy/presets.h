/* The files of policies/, built into the binary. */
#pragma once

struct preset {
    const char *name;
    const char *text;
};

/* Sorted, and ended by one with no name. */
extern const struct preset presets[];

const struct preset *preset_find(const char *name);

/* "did you mean 'pypi'?", or the list of presets. The caller frees it. */
char *preset_advice(const char *wanted);
