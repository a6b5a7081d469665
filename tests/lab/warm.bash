# shellcheck shell=bash
# Loaded after `lab`, this spares a file's tests the verifier: each has a new daemon, state and audit
# trail, and finds the programs and maps that the last test left pinned. A failed test leaves none.

# shellcheck disable=SC2034  # Read by lab_setup.
_KEPT_PINS=$LAB/pins
