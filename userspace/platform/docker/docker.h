/* The daemon's work for Docker's containers: their service names, and their restarts. */
#pragma once

#include "sandbox/sandboxes.h"

struct docker_service;

/* Speaks to an engine only once a sandbox names one, and never waits for it. */
struct docker_service *docker_service_open(struct sandboxes *all);

/* Both take NULL for the service. */
void docker_service_close(struct docker_service *service);

/*
 * Gives up the stopped container whose sandbox had this name, or all for NULL, and appends {"name"}
 * to `detached` for each.
 */
void docker_service_detach(struct docker_service *service, const char *name, json_t *detached);
