/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Steers health checks' packets to a VIP by way of one backend, with tc filters on some links. */
#pragma once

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

/* Any thread may call these two. Adding returns -1 with errno set if it fails. */
int probe_prog_add(const struct probe_prog *probe_prog, const struct hb_probe_key *key,
		   const struct hb_probe *probe);
void probe_prog_remove(const struct probe_prog *probe_prog, const struct hb_probe_key *key);
