/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A snapshot of a backend for one command: its devices, addresses and receivers. */
#pragma once

#include "net/nexthop.h"
#include "receiver/program.h"

struct receiver_host {
	struct netlink *netlink;
	struct links links;
	struct addresses addresses;
	const struct link *link; /* null if there is no such device */
	struct nexthops gateways; /* by which replies leave; see receiver_host_route() */
	struct receiver own; /* the one on `link` */
	ARRAY(struct receiver) others; /* on every other device; they may share VIPs and sysctls */
	bool changed; /* by this command */
};

/* `device` may be null. Close it, also after a failure. */
int receiver_host_open(struct receiver_host *host, const char *device, struct error *err);
void receiver_host_close(struct receiver_host *host);

/* Finds `gateways`, for the configuration's VIPs and the VRF of `link`. */
void receiver_host_route(struct receiver_host *host, const struct receiver_config *config);
/* Where the VIPs of a receiver on that device belong: lo, or its VRF. */
const struct link *receiver_host_home(const struct receiver_host *host, const struct link *link);
/* The address as that interface has it, or null. */
const struct address *receiver_host_address(const struct receiver_host *host, uint32_t ifindex,
					    const struct hb_addr *addr);
/*
 * The devices that need the MSS clamp under that configuration: `host->link`, and those of
 * `gateways`. The caller frees the list.
 */
struct links receiver_host_reply_links(const struct receiver_host *host,
				       const struct receiver_config *config);
