/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What drivers need for native XDP, as read from the sources of Linux 6.1 and 6.12. */
#pragma once

#include "net/ethtool.h"
#include "net/links.h"

/* Whether it leaves no room for a tunnel's headers in front of a frame. */
bool driver_lacks_headroom(const struct driver_info *driver);

struct driver_device {
	const char *name;
	uint32_t mtu;
	uint32_t offloads; /* enum offload */
	uint32_t virtual_functions;
	struct driver_info driver;
};

struct driver_device driver_examine(const struct link *link);
/* The commands that remove what is known to stand in its way, or null. The caller frees them. */
char *driver_advice(const struct driver_device *device);
/* The same for all the devices that XDP on `base` would run on. */
char *drivers_advice(const struct links *links, const struct link *base);
/* Where a driver's headroom is a setting: the command that gives it some. Or else null. */
char *driver_headroom_advice(const struct driver_device *device);
