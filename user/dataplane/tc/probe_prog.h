/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Steers health checks' packets to a VIP by way of one backend, with tc filters on some links. */
#pragma once

#include "dataplane/plan.h"
#include "net/links.h"
#include "probe_map.h"

struct probe_prog;

struct probe_prog *probe_prog_open(struct error *err);
void probe_prog_close(struct probe_prog *probe_prog);

/* Puts the filters on the link, in place of any that an earlier daemon left. */
int probe_prog_attach(const struct probe_prog *probe_prog, struct netlink *netlink,
		      uint32_t ifindex, struct error *err);
/* Takes off whichever daemon's filters are there. */
int probe_prog_detach(struct netlink *netlink, uint32_t ifindex, struct error *err);

/* The packets of one check. Ports are in host order. */
struct probe_flow {
	struct hb_addr local;
	uint16_t local_port; /* or a ping's identifier */
	uint8_t protocol;
	struct hb_addr dummy_dst; /* what the socket is connected to */
	struct hb_addr vip; /* what the packets carry instead */
	uint16_t port;
};

/* Any thread may call these three. Adding returns -1 with errno set if it fails. */
int probe_prog_add(const struct probe_prog *probe_prog, const struct probe_flow *flow,
		   const struct plan_backend *backend, int64_t until_ms);
/* These read only the flow's local end and protocol. For the first, see struct hb_probe. */
struct hb_addr probe_prog_stray_source(const struct probe_prog *probe_prog,
				       const struct probe_flow *flow);
void probe_prog_remove(const struct probe_prog *probe_prog, const struct probe_flow *flow);
