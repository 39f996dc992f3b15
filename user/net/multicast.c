// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "net/multicast.h"

#include <stdlib.h>

#include "net/arp_nd.h"

int multicast_join(struct netlink *netlink, const struct addresses *present, uint32_t ifindex,
		   const struct hb_addr *vips, size_t count, struct error *err)
{
	ARRAY(struct hb_addr) missing = { 0 };
	int result = 0;

	for (size_t i = 0; i < count; i++)
		*array_push(&missing) = solicited_node_group(&vips[i]);
	addrs_sort_unique(&missing);
	array_for_each(address, present) {
		struct hb_addr *wanted = addrs_search(&missing, &address->addr);

		if (address->ifindex != ifindex)
			continue;
		if (wanted)
			array_remove(&missing, wanted);
		else if (address->ours && addr_is_ipv6_multicast(&address->addr))
			result |= address_remove(netlink, ifindex, &address->addr, err);
	}
	for (size_t i = 0; i < missing.count && !result; i++)
		result = address_add(netlink, ifindex, &missing.items[i], err);
	free(missing.items);
	return result;
}
