/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Which offloads of an interface, and of the devices below it, would lose traffic. */
#pragma once

#include "dataplane/device_changes.h"

/* Adds them to `list`, for XDP on `base`. With XDP_MODE_AUTO, only those that any mode minds. */
void link_offloads_list(struct device_offloads_list *list, const struct links *links,
			const struct link *base, enum xdp_mode mode);
