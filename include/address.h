/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* An IP address of either family, as maps and user space both hold it. */
#pragma once

#include <linux/types.h>

enum hb_family {
	HB_IPV4 = 4,
	HB_IPV6 = 6,
};

/* It has no padding, and IPv4 leaves the last three words zero, so it can be a map key. */
struct hb_addr {
	__be32 word[4];
	__u32 family; /* enum hb_family, or 0 for no address */
};

/* A backend's identity within its service. It has no padding either. */
struct hb_backend_key {
	struct hb_addr address;
	__u16 port; /* in host order; 0 for the port that the client used */
	__u16 unused;
};
