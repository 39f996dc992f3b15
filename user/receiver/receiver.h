/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What is known of the receiver on one device. */
#pragma once

#include "dataplane/tc/filter.h"
#include "net/links.h"
#include "receiver/config.h"
#include "receiver_maps.h"

/* A device without a receiver has an empty one, whose `program_fd` is -1. */
struct receiver {
	struct tc_filter filter;
	struct receiver_config config;
	struct rx_state state; /* in the current layout, whatever its `version` */
	struct rx_sighting sightings[RX_COUNTERS_MAX]; /* as they were when it was opened */
	int program_fd;
	int clamp_fd; /* the egress program, if there are `clamps` */
	ARRAY(struct tc_filter) clamps;
};
