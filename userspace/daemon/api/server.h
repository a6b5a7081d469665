/* The API's socket: HTTP, and a task for each request. */
#pragma once

#include "datapath/tables.h"

/* Listens at once. Requests wait until api_server_start(). */
int api_server_open(struct tables *tables, struct error *error);
void api_server_start(void);

/* Takes no more requests. Those that arrive wait in the socket's queue, for the next daemon. */
void api_server_stop(void);
/* Once every task has ended: sends what it can of their answers. */
void api_server_close(void);
