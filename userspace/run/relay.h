/*
 * Standing in for a child. Up to three processes lie between the caller and the command: the one
 * that called sudo, the supervisor and init. Signals go down that chain and wait statuses come up,
 * each as one int on a stream socket.
 */
#pragma once

#include <stdbool.h>
#include <sys/signalfd.h>

/* Blocks every signal. Returns a descriptor that reads them, or a negative errno. */
int relay_open_signals(void);

/* Returns false when no signal is pending. */
bool relay_next_signal(int signals, struct signalfd_siginfo *info);

/* Whether to pass the signal on. One from the terminal has reached the command already. */
bool relay_is_for_command(const struct signalfd_siginfo *info);

/* Both return false when the other end has gone. */
bool relay_send(int channel, int value);
bool relay_receive(int channel, int *value);

/* Stops as the child did, until continued or until `channel` is readable. */
void relay_stop(int wait_status, int channel);

/* Dies of the child's signal, if it did. Otherwise returns its exit status. */
int relay_exit(int wait_status);
