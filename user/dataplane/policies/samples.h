/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Has the program take samples of the packets to VIPs, and reads them (include/policy/samples.h).
 */
#pragma once

#include "dataplane/dataplane.h"

struct samples {
	struct hb_sample *items; /* the caller frees them */
	size_t count;
	uint32_t window_ms; /* that they are from */
};

/* Those of the last two seconds. The first call has none, and sampling ends soon after the last. */
int samples_collect(struct dataplane *dataplane, struct samples *samples, struct error *err);
