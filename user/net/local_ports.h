/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The ports that this host gives its own connections, in both families. */
#pragma once

#include <stdint.h>

#include "util/error.h"

struct local_ports {
	uint16_t first;
	uint16_t last;
};

int local_ports_read(struct local_ports *ports, struct error *err);
