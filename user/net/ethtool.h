/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A device's offloads, driver and queues. What cannot be read counts as off, "" or 0. */
#pragma once

#include <stdint.h>

#include "util/text.h"

/* include/device_notes.h keeps these values, so only append. */
enum offload {
	OFFLOAD_LRO = 1,
	OFFLOAD_GRO_HW = 2,
	OFFLOAD_GRO = 4,
	OFFLOAD_RX_VLAN = 8,
	OFFLOAD_RX_STAG = 16,
	OFFLOAD_TX_VLAN = 32,
	OFFLOAD_TX_CHECKSUM = 64,
};

#define OFFLOAD_COUNT 7

/* Those of enum offload that are on. */
uint32_t offloads_read(const char *device);
/* Gives those of them that are now as asked. */
uint32_t offloads_set(const char *device, uint32_t offloads, bool on);
/* As `ethtool -K` takes them: "lro off gro off". `state` may be "" for the bare names. */
struct short_text offloads_text(uint32_t offloads, const char *state);

struct driver_info {
	char name[32];
	char bus[32];
	uint32_t combined; /* queues */
	uint32_t combined_max;
	uint32_t rx;
	uint32_t rx_max;
	uint32_t tx;
	uint32_t tx_max;
};

struct driver_info driver_read(const char *device);
