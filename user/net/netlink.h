/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Requests to the kernel over rtnetlink, one at a time. */
#pragma once

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <stdint.h>

#include "util/error.h"

struct netlink;

/* Marks the addresses and routes that Halbach added. */
#define OUR_PROTOCOL 104

/* Called for each message of an answer. */
typedef void (*netlink_reader)(const struct nlmsghdr *message, void *context);

struct netlink *netlink_open(struct error *err);
/* For another bus than NETLINK_ROUTE. */
struct netlink *netlink_open_bus(int bus, struct error *err);
void netlink_close(struct netlink *netlink);

/* Begins a request with a zeroed family header of `size` bytes. Add attributes with libmnl. */
struct nlmsghdr *netlink_begin(struct netlink *netlink, uint16_t type, uint16_t flags, size_t size);
/* Sends it and reads the whole answer. `reader` may be null. Returns 0, or -1 with errno set. */
int netlink_finish(struct netlink *netlink, netlink_reader reader, void *context);
/*
 * Lists all of a kind. If a change interrupts that, it zeroes the reader's `count` and starts
 * again.
 */
int netlink_dump(struct netlink *netlink, uint16_t type, size_t size, netlink_reader reader,
		 void *context, size_t *count);

/* While it is set, the kernel applies the filters in a request to list. */
void netlink_set_strict(struct netlink *netlink, bool strict);

/* Sorts attributes by type into `table`, which has `max` + 1 entries. */
void netlink_attributes(const struct nlmsghdr *message, size_t header_size,
			const struct nlattr **table, uint16_t max);
void netlink_nested(const struct nlattr *nest, const struct nlattr **table, uint16_t max);
void netlink_sort(const char *start, const char *end, const struct nlattr **table, uint16_t max);

static inline uint32_t netlink_u32(const struct nlattr *attribute)
{
	return attribute ? mnl_attr_get_u32(attribute) : 0;
}
