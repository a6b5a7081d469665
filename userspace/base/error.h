/* A failure's message for a person, carried beside the negative errno that a function returns. */
#pragma once

struct error {
    char text[1024];
};

/* Both return `code`, a negative errno. error_errno() appends ": " and its description. */
int error_set(struct error *error, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
int error_errno(struct error *error, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Prints "egressctl: MESSAGE" on standard error, which is the daemon's own log. */
void log_message(const char *format, ...) __attribute__((format(printf, 1, 2)));
