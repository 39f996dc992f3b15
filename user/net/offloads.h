/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a device does to packets before XDP sees them, or after. */
#pragma once

#include <stdbool.h>

struct offloads {
	bool lro;
	bool gro;
	bool strips_tags; /* rxvlan */
	bool adds_tags; /* txvlan */
	bool checksums; /* tx */
};

/* What cannot be read counts as off. */
struct offloads offloads_read(const char *device);
