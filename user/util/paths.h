/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Where things are unless the user says otherwise. */
#pragma once

#include <stdlib.h>

#define DEFAULT_CONFIG "/etc/halbach/halbach.yaml"
#define DEFAULT_SOCKET "/run/halbach/control.sock"
#define DEFAULT_STATE_DIRECTORY "/var/lib/halbach"
#define DEFAULT_GROUP "halbach"

static inline const char *default_socket(void)
{
	const char *path = getenv("HALBACH_SOCKET");

	return path && *path ? path : DEFAULT_SOCKET;
}
