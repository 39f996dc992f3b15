/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The receiver's place among a device's tc filters. It is a classic filter, because a link would
 * die with the command that made it.
 */
#pragma once

#include <stdbool.h>

#include "net/netlink.h"

struct receiver_filter {
	uint32_t ifindex;
	uint32_t priority; /* where it is, or else the earliest place that it can take */
	uint32_t program_id; /* 0 if there was none */
};

int receiver_filter_find(struct netlink *netlink, uint32_t ifindex, struct receiver_filter *filter,
			 struct error *err);
/* Adds the filter, or replaces its program between one packet and the next. */
int receiver_filter_set(const struct receiver_filter *filter, int program_fd, struct error *err);
int receiver_filter_remove(const struct receiver_filter *filter, struct error *err);

/* Gives the device a qdisc for ingress filters. `made` is set only if it had none. */
int receiver_qdisc_ensure(uint32_t ifindex, bool *made, struct error *err);
/* Removes the qdisc unless it holds a filter, in either direction. */
int receiver_qdisc_release(struct netlink *netlink, uint32_t ifindex, struct error *err);
