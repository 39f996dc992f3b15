/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The host's routing rules, as `ip rule` lists them. */
#pragma once

#include "net/links.h"

struct rule {
	struct hb_addr source; /* it always has the family */
	uint32_t source_length;
	uint32_t table; /* 0 for that of the packet's VRF */
	bool inverted;
	bool selective; /* it also asks for a mark, a device, a port or the like */
	bool skips_default; /* it looks up no table, or has suppress_prefixlength */
};

/* In the order in which they apply. */
struct rules {
	struct rule *items;
	size_t count;
};

/* The caller frees them. A kernel without policy routing has one for each family's main table. */
struct rules rules_read(struct netlink *netlink);
/* Whether it applies to every unmarked packet from that address. */
bool rule_matches(const struct rule *rule, const struct hb_addr *source);
