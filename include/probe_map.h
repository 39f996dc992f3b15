/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* `hb_probes`: the health checks under way that go to a VIP by way of one backend. */
#pragma once

#include "layout.h"

#define HB_PROBES_MAX 65536

struct hb_probe_key {
	__be32 local[4];
	__be16 port; /* the local one, or a ping's identifier */
	__u8 protocol;
	__u8 family;
};

/*
 * The socket is connected to `dummy_dst`, which the host can route to whether or
 * not it has the VIP itself. On the wire the packets carry the VIP.
 */
struct hb_probe {
	__be32 dummy_dst[4];
	__be32 vip[4];
	/* So that a killed daemon's entries cannot catch other connections. */
	__u64 expires_ns;
	struct hb_path path;
	__be16 port; /* the remote one; 0 for ping */
	__u16 unused;
	/* Set by the program: an answer came from there, and not from the VIP. */
	struct hb_addr stray_source;
};
