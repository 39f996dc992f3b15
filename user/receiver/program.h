/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The receiver's programs. Their maps are the only record of what `receiver up` did. */
#pragma once

#include "receiver/receiver.h"

static inline bool receiver_exists(const struct receiver *receiver)
{
	return receiver->program_fd >= 0;
}

static inline bool receiver_is_current(const struct receiver *receiver)
{
	return receiver->state.version == RX_VERSION;
}

bool receiver_clamps_on(const struct receiver *receiver, uint32_t ifindex);
/* Reads what is attached to the device. Close it, also after a failure. */
int receiver_open(struct netlink *netlink, const struct links *links, uint32_t ifindex,
		  struct receiver *receiver, struct error *err);
/* Once `receiver` has replaced `before`: takes over what that counted since it was opened. */
void receiver_finish_takeover(struct receiver *receiver, const struct receiver *before);
bool receiver_equal(const struct receiver *left, const struct receiver *right);
int receiver_count(const struct receiver *receiver, uint64_t counts[RX_COUNTER_COUNT],
		   struct error *err);
/* The last address that raised the counter, or one of family 0 if none did `within_ms`. */
struct hb_addr receiver_sighting(const struct receiver *receiver, enum rx_counter counter,
				 int64_t within_ms);
/* Finds the place on a device for the receiver's egress filter. */
int receiver_find_clamp(struct netlink *netlink, const struct receiver *receiver, uint32_t ifindex,
			struct tc_filter *clamp, struct error *err);
void receiver_close(struct receiver *receiver);
