// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "net/offloads.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

static uint32_t ethtool_get(int fd, const char *device, uint32_t command)
{
	struct ethtool_value value = { .cmd = command };
	struct ifreq request = { .ifr_data = (void *)&value };

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", device);
	return ioctl(fd, SIOCETHTOOL, &request) ? 0 : value.data;
}

struct offloads offloads_read(const char *device)
{
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	uint32_t flags = ethtool_get(fd, device, ETHTOOL_GFLAGS);
	struct offloads offloads = {
		.lro = flags & ETH_FLAG_LRO,
		.gro = ethtool_get(fd, device, ETHTOOL_GGRO),
		.strips_tags = flags & ETH_FLAG_RXVLAN,
		.adds_tags = flags & ETH_FLAG_TXVLAN,
		.checksums = ethtool_get(fd, device, ETHTOOL_GTXCSUM),
	};

	if (fd >= 0)
		close(fd);
	return offloads;
}
