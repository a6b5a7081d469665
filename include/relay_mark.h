/* The packet mark of a relay's connection that must not be redirected to a mesh's proxy. */
#pragma once

/* Istio tells its own packets by the low twelve bits. */
#define RELAY_MARK 0x65670000
