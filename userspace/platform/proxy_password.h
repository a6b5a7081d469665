/* Keeps the password of a company's proxy out of a workload's variables. The relay adds it. */
#pragma once

#include "base/strings.h"

/* `proxies` are the URLs of those in use. With none, nothing changes. */
void proxy_password_remove(struct strings *environment, const struct strings *proxies);
