// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "net/drivers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "util/file.h"

#define NUMBER_SIZE 32

enum driver_need {
	NEEDS_HALF_THE_QUEUES = 1, /* it takes a transmit queue for each receive queue */
	NEEDS_COMBINED_QUEUES = 2,
	NEEDS_NO_VFS = 4,
	NEEDS_CYCLIC_RQ = 8, /* instead of a smaller MTU, before Linux 6.4 */
	HAS_NO_HEADROOM = 16,
	HAS_LEGACY_RX = 32, /* under which it has none */
};

/* The MTUs are for pages of 4 KiB. In later kernels some drivers take any MTU. */
static const struct known_driver {
	const char *name;
	uint32_t mtu_max;
	uint32_t needs;
} drivers[] = {
	{ "bnxt_en", 0, NEEDS_HALF_THE_QUEUES | NEEDS_COMBINED_QUEUES },
	{ "ena", 3498, NEEDS_HALF_THE_QUEUES },
	{ "gve", 2032, NEEDS_HALF_THE_QUEUES | HAS_NO_HEADROOM },
	{ "hv_netvsc", 3506, 0 },
	{ "i40e", 3046, HAS_LEGACY_RX },
	{ "ice", 3046, HAS_LEGACY_RX },
	{ "igb", 3046, HAS_LEGACY_RX },
	{ "ixgbe", 3050, NEEDS_NO_VFS | HAS_LEGACY_RX },
	{ "mlx5_core", 3498, NEEDS_CYCLIC_RQ },
	{ "sfc", 3500, 0 },
	{ "virtio_net", 3506, 0 },
};

static const struct known_driver *driver_find(const struct driver_info *driver)
{
	static const struct known_driver unknown;

	for (size_t i = 0; i < ARRAY_SIZE(drivers); i++)
		if (!strcmp(drivers[i].name, driver->name))
			return &drivers[i];
	return &unknown;
}

bool driver_lacks_headroom(const struct driver_info *driver)
{
	return driver_find(driver)->needs & HAS_NO_HEADROOM;
}

struct driver_device driver_examine(const struct link *link)
{
	char *path = mem_format("/sys/class/net/%s/device/sriov_numvfs", link->name);
	struct driver_device device = { link->name, link->mtu, offloads_read(link->name),
					.driver = driver_read(link->name) };
	struct buffer content;
	struct error absent;

	if (!file_read(path, NUMBER_SIZE, &content, &absent)) {
		device.virtual_functions = strtoul(content.data, NULL, 10);
		free(content.data);
	}
	free(path);
	return device;
}

/* Takes over `command`. */
static void advice_add(char **advice, char *command)
{
	char *before = *advice;

	*advice = mem_format("%s%s%s", before ?: "", before ? " && " : "", command);
	free(before);
	free(command);
}

static void advice_add_queues(char **advice, const struct driver_device *device, uint32_t needs)
{
	const struct driver_info *driver = &device->driver;
	uint32_t half = (driver->combined_max ?: MIN(driver->rx_max, driver->tx_max)) / 2;

	if (!(needs & NEEDS_HALF_THE_QUEUES) || !half)
		return;
	if (needs & NEEDS_COMBINED_QUEUES && !driver->combined)
		advice_add(advice, mem_format("ethtool -L %s rx 0 tx 0 combined %u", device->name,
					      MIN(half, driver->rx)));
	else if (driver->combined > half)
		advice_add(advice, mem_format("ethtool -L %s combined %u", device->name, half));
	else if (!driver->combined && (driver->tx > half || driver->rx != driver->tx))
		advice_add(advice,
			   mem_format("ethtool -L %s rx %u tx %u", device->name, half, half));
}

char *driver_advice(const struct driver_device *device)
{
	const struct known_driver *known = driver_find(&device->driver);
	uint32_t merging = device->offloads & (OFFLOAD_LRO | OFFLOAD_GRO_HW);
	char *advice = NULL;

	if (merging)
		advice_add(&advice, mem_format("ethtool -K %s %s", device->name,
					       offloads_text(merging, "off").text));
	advice_add_queues(&advice, device, known->needs);
	if (known->needs & NEEDS_NO_VFS && device->virtual_functions)
		advice_add(&advice, mem_format("echo 0 > /sys/class/net/%s/device/sriov_numvfs",
					       device->name));
	if (known->mtu_max && device->mtu > known->mtu_max)
		advice_add(&advice,
			   known->needs & NEEDS_CYCLIC_RQ
				   ? mem_format("ethtool --set-priv-flags %s rx_striding_rq off",
						device->name)
				   : mem_format("ip link set %s mtu %u", device->name,
						known->mtu_max));
	return advice;
}

char *drivers_advice(const struct links *links, const struct link *base)
{
	char *advice = NULL;

	array_for_each(port, links) {
		struct driver_device device;
		char *own;

		if (!link_is_port(port, base))
			continue;
		device = driver_examine(port);
		if ((own = driver_advice(&device)))
			advice_add(&advice, own);
	}
	return advice;
}

char *driver_headroom_advice(const struct driver_device *device)
{
	return driver_find(&device->driver)->needs & HAS_LEGACY_RX
		       ? mem_format("ethtool --set-priv-flags %s legacy-rx off", device->name)
		       : NULL;
}
