/*
 * A command that prints a secret. It runs outside the sandbox while the workload runs inside, so
 * whatever of it the workload could rewrite would be a way out.
 */
#pragma once

#include "base/path.h"
#include "base/strings.h"

/* Starts zeroed. */
struct source_command {
    char *text;    /* with absolute paths */
    bool is_moved; /* to "/", from a directory that the workload can write */
    struct strings environment;
    char *left_out; /* the first of the directories taken off its PATH, or NULL */

    /* The files that it or its scripts name, their settings, and the writable directories that stay
     * on its PATH. */
    struct command_part {
        char *path;
        int fd;          /* O_PATH, so that no other file can get its number */
        bool is_weak;    /* the workload's user could change it, so it has to be made read-only */
        bool is_data;    /* it holds the value, and is no program, so it may be replaced */
        bool is_setting; /* it lies in a directory that is a part too */
    } * parts;
    size_t part_count;
};

void source_command_plan(struct source_command *command, const char *text,
                         const struct strings *environment, const struct path_user *workload);
void source_command_clear(struct source_command *command);

/* A mount does not outlast its file. Returns a weak part that another has replaced, or NULL. */
const char *source_command_replaced_part(const struct source_command *command);
