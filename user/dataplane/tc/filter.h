/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A program's place among a device's tc filters, where it outlives whoever added it. A tcx program
 * can keep packets from all filters, so where the kernel has tcx, ours is the first there too. That
 * would also put it before earlier filters, such as an ACL, so behind one it waits until there is
 * another's tcx program.
 */
#pragma once

#include <stdbool.h>

#include "net/netlink.h"

struct tc_kind {
	const char *program;
	bool egress;
	uint16_t instance; /* tells apart several of one program on one device */
};

struct tc_filter {
	struct tc_kind kind;
	uint32_t ifindex;
	uint32_t priority; /* where it is, or else the earliest place that it can take */
	uint32_t program_id; /* 0 if there was none */
	uint32_t twin_id; /* its program in tcx, or 0 */
	bool needs_twin;
	bool hidden; /* another's tcx program runs before it */
	bool whole; /* it is wherever it needs to be, and not hidden */
};

int tc_filter_find(struct netlink *netlink, uint32_t ifindex, const struct tc_kind *kind,
		   struct tc_filter *filter, struct error *err);
/* Adds the filter, or replaces its program between one packet and the next. */
int tc_filter_set(const struct tc_filter *filter, int program_fd, struct error *err);
int tc_filter_remove(const struct tc_filter *filter, struct error *err);
/* Adds the filter and its qdisc, unless that program is wholly in place. */
int tc_filter_ensure(struct netlink *netlink, uint32_t ifindex, const struct tc_kind *kind,
		     int program_fd, struct error *err);
/* Removes the filter if it is there, and then its qdisc unless that holds another. */
int tc_filter_clear(struct netlink *netlink, uint32_t ifindex, const struct tc_kind *kind,
		    struct error *err);

/* Gives the device a qdisc for filters. `made` is set only if it had none. */
int tc_qdisc_ensure(uint32_t ifindex, bool *made, struct error *err);
/* False if the device has the older `ingress` qdisc, which takes no egress filters. */
bool tc_qdisc_allows_egress(struct netlink *netlink, uint32_t ifindex);
/* Removes the qdisc unless it holds a filter, in either direction. */
int tc_qdisc_release(struct netlink *netlink, uint32_t ifindex, struct error *err);
