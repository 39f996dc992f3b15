/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Keeps this daemon's detour (include/detour.h) as the plan needs it. It outlasts the daemon. */
#pragma once

#include "dataplane/xdp/iface_lock.h"
#include "dataplane/tc/detour_devices.h"

struct detour {
	uint32_t loop; /* its ifindex, or 0 if there is no detour; it may have been deleted since */
	uint16_t pair; /* its number */
	struct detour_devices devices; /* with every filter that they may have */
};

/* At start: takes on that of the running program, which may be null, and removes abandoned ones. */
void detour_adopt(struct detour *detour, struct netlink *netlink, const struct links *links,
		  const struct iface_locks *locks, const struct program *program);
/*
 * Makes or repairs what is needed, and has it run that program. It takes nothing away. If only
 * optional devices fail it gives 1, and sets the error all the same.
 */
int detour_open(struct detour *detour, struct netlink *netlink, const struct detour_devices *needs,
		const struct program *program, struct error *err);
/* Once no path uses the rest. With no needs, nothing stays. */
int detour_close_unused(struct detour *detour, struct netlink *netlink,
			const struct detour_devices *needs, const struct program *program,
			struct error *err);
