/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Offloads that the daemon turns off and puts back, by its notes (include/device_notes.h). */
#pragma once

#include <jansson.h>

#include "dataplane/program.h"
#include "net/links.h"

/* Null if the device has none. */
struct hb_device_note *device_note_find(const struct program *program, uint32_t ifindex);
/* Null if there is no room for another. It stays free until something is written into it. */
struct hb_device_note *device_note_open(const struct program *program, uint32_t ifindex);

/* Some of one device's offloads. */
struct device_offloads {
	const struct link *link;
	uint32_t offloads; /* enum offload */
	uint32_t tolerated; /* of those: they stay off, but need not be turned off */
};

struct device_offloads_list {
	struct device_offloads *items;
	size_t count;
};

/* Turns those off, and leaves in the list the ones that stay on. Gives a line for each change. */
void device_offloads_turn_off(const struct program *program, struct device_offloads_list *list,
			      json_t *lines);
/* Turns on again what was turned off, but for what `kept` lists. It may be null. */
void device_offloads_restore(const struct program *program, const struct links *links,
			     const struct device_offloads_list *kept, json_t *lines);
