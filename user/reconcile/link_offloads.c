// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/link_offloads.h"

#include "net/ethtool.h"

static bool link_has_vlans(const struct links *links, const struct link *base)
{
	array_for_each(link, links)
		if (link->kind == LINK_VLAN && link != base &&
		    links_base(links, link, NULL) == base)
			return true;
	return false;
}

void link_offloads_list(struct device_offloads_list *list, const struct links *links,
			const struct link *base, enum xdp_mode mode)
{
	bool tagged = link_has_vlans(links, base);

	array_for_each(link, links) {
		/* Merged packets are too big to forward, and many drivers refuse XDP for them. */
		uint32_t offloads = OFFLOAD_LRO | OFFLOAD_GRO_HW;

		if (!links_is_above(links, base, link))
			continue;
		/* The kernel spares only the device that has the program. */
		if (mode == XDP_MODE_GENERIC && link != base &&
		    (link->kind == LINK_OTHER || link->kind == LINK_VETH))
			offloads |= OFFLOAD_GRO;
		/* XDP would not see the tag, and answer without. On a veth the peer decides. */
		if (tagged && link->kind == LINK_OTHER)
			offloads |= OFFLOAD_RX_VLAN | OFFLOAD_RX_STAG;
		/* A driver that runs XDP has seen to it, and virtio_net refuses a change. */
		*array_push(list) =
			(struct device_offloads){ link, offloads,
						  mode == XDP_MODE_NATIVE ? OFFLOAD_GRO_HW : 0 };
	}
}
