/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Steers health checks' packets to a VIP by way of one backend, with tc filters on some links. */
#pragma once

#include "net/links.h"
#include "probe_map.h"

struct diversion;

struct diversion *diversion_open(struct error *err);
void diversion_close(struct diversion *diversion);

/* Puts the filters on the link, in place of any that an earlier daemon left. */
int diversion_hook(const struct diversion *diversion, struct netlink *netlink, uint32_t ifindex,
		   struct error *err);
/* Takes off whichever daemon's filters are there. */
int diversion_unhook(struct netlink *netlink, uint32_t ifindex, struct error *err);

/* Any thread may call these two. Adding returns -1 with errno set if it fails. */
int diversion_add(const struct diversion *diversion, const struct hb_probe_key *key,
		  const struct hb_probe *probe);
void diversion_remove(const struct diversion *diversion, const struct hb_probe_key *key);
