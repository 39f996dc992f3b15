// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "net/ethtool.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* Of 32 features each. The kernel has two. */
#define BLOCKS_MAX 8

static const struct {
	const char *feature; /* the kernel's name */
	const char *word; /* ethtool's */
} names[OFFLOAD_COUNT] = {
	{ "rx-lro", "lro" },
	{ "rx-gro-hw", "rx-gro-hw" },
	{ "rx-gro", "gro" },
	{ "rx-vlan-hw-parse", "rxvlan" },
	{ "rx-vlan-stag-hw-parse", "rx-vlan-stag-hw-parse" },
	{ "tx-vlan-hw-insert", "txvlan" },
	{ "tx-checksum-ip-generic", "tx" },
};

/* Where each offload is among this kernel's features. */
struct numbering {
	uint32_t blocks;
	struct {
		uint32_t block;
		uint32_t bit;
	} places[OFFLOAD_COUNT];
};

static int ethtool_ask(const char *device, void *command)
{
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = { .ifr_data = command };
	int result;

	if (fd < 0)
		return -1;
	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", device);
	result = ioctl(fd, SIOCETHTOOL, &request);
	close(fd);
	return result < 0 ? -1 : 0;
}

static struct numbering numbering_read(const char *device)
{
	struct ethtool_gstrings *strings =
		mem_alloc(1, sizeof(*strings) + (size_t)BLOCKS_MAX * 32 * ETH_GSTRING_LEN);
	struct numbering numbering = { 0 };

	*strings = (struct ethtool_gstrings){ ETHTOOL_GSTRINGS, .string_set = ETH_SS_FEATURES };
	if (!ethtool_ask(device, strings))
		numbering.blocks = (strings->len + 31) / 32;
	for (size_t feature = 0; feature < strings->len; feature++) {
		for (size_t i = 0; i < OFFLOAD_COUNT; i++) {
			if (strcmp((const char *)strings->data + feature * ETH_GSTRING_LEN,
				   names[i].feature) != 0)
				continue;
			numbering.places[i].block = feature / 32;
			numbering.places[i].bit = 1U << feature % 32;
		}
	}
	free(strings);
	return numbering;
}

uint32_t offloads_read(const char *device)
{
	struct {
		uint32_t command;
		uint32_t size;
		struct ethtool_get_features_block blocks[BLOCKS_MAX];
	} request = { ETHTOOL_GFEATURES, .size = BLOCKS_MAX };
	struct numbering numbering = numbering_read(device);
	uint32_t offloads = 0;

	ethtool_ask(device, &request);
	for (size_t i = 0; i < OFFLOAD_COUNT; i++)
		if (request.blocks[numbering.places[i].block].active & numbering.places[i].bit)
			offloads |= 1U << i;
	return offloads;
}

uint32_t offloads_set(const char *device, uint32_t offloads, bool on)
{
	struct numbering numbering = numbering_read(device);
	struct {
		uint32_t command;
		uint32_t size;
		struct ethtool_set_features_block blocks[BLOCKS_MAX];
	} request = { ETHTOOL_SFEATURES, .size = numbering.blocks };

	for (size_t i = 0; i < OFFLOAD_COUNT; i++) {
		struct ethtool_set_features_block *block =
			&request.blocks[numbering.places[i].block];

		block->valid |= offloads >> i & 1 ? numbering.places[i].bit : 0;
		block->requested = on ? block->valid : 0;
	}
	ethtool_ask(device, &request);
	return offloads & (on ? offloads_read(device) : ~offloads_read(device));
}

struct short_text offloads_text(uint32_t offloads, const char *state)
{
	struct short_text out = { "" };

	for (size_t i = 0; i < OFFLOAD_COUNT; i++) {
		size_t used = strlen(out.text);

		if (offloads >> i & 1)
			snprintf(out.text + used, sizeof(out.text) - used, "%s%s%s%s",
				 !used	  ? ""
				 : *state ? " "
					  : ", ",
				 names[i].word, *state ? " " : "", state);
	}
	return out;
}

struct driver_info driver_read(const char *device)
{
	struct ethtool_channels channels = { .cmd = ETHTOOL_GCHANNELS };
	struct ethtool_drvinfo about = { .cmd = ETHTOOL_GDRVINFO };
	struct driver_info driver;

	ethtool_ask(device, &about);
	ethtool_ask(device, &channels);
	driver = (struct driver_info){ .combined = channels.combined_count,
				       .combined_max = channels.max_combined,
				       .rx = channels.rx_count,
				       .rx_max = channels.max_rx,
				       .tx = channels.tx_count,
				       .tx_max = channels.max_tx };
	snprintf(driver.name, sizeof(driver.name), "%s", about.driver);
	snprintf(driver.bus, sizeof(driver.bus), "%s", about.bus_info);
	return driver;
}
