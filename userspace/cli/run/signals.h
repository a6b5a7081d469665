/*
 * Standing in for a child. Up to three processes lie between the caller and the command: the one
 * that called sudo, the supervisor and init. Signals go down that chain and wait statuses come up,
 * each as the type of an empty message.
 */
#pragma once

#include <stdbool.h>
#include <sys/signalfd.h>

/* Blocks every signal. Returns a descriptor that reads them, or a negative errno. */
int signals_open(void);

/* Returns false when no signal is pending. */
bool signals_next(int signals, struct signalfd_siginfo *info);

/* Whether to pass the signal on. One from the terminal has reached the command already. */
bool signals_is_for_command(const struct signalfd_siginfo *info);

/* Both return false when the other end has gone. */
bool signals_send(int channel, int value);
bool signals_receive(int channel, int *value);

/* Stops as the child did, until continued or until `channel` is readable. */
void signals_stop(int wait_status, int channel);

/* Dies of the child's signal, if it did. Otherwise returns its exit status. */
int signals_exit(int wait_status);
