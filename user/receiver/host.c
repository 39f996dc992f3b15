// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "receiver/host.h"

#include <stdlib.h>

#include "dataplane/bpf_util.h"
#include "net/nexthop.h"

int receiver_host_open(struct receiver_host *host, const char *device, struct error *err)
{
	bpf_util_init();
	*host = (struct receiver_host){ .netlink = netlink_open(err), .own.program_fd = -1 };
	if (!host->netlink || links_read(host->netlink, &host->links, err) ||
	    addresses_read(host->netlink, &host->addresses, err))
		return -1;
	host->link = device ? links_find(&host->links, device) : NULL;
	array_for_each(link, &host->links) {
		struct receiver *receiver =
			link == host->link ? &host->own : array_push(&host->others);

		if (receiver_open(host->netlink, &host->links, link->ifindex, receiver, err))
			return error_prefix(err, "%s", link->name);
	}
	return 0;
}

void receiver_host_close(struct receiver_host *host)
{
	array_for_each(other, &host->others)
		receiver_close(other);
	receiver_close(&host->own);
	free(host->others.items);
	free(host->addresses.items);
	free(host->links.items);
	netlink_close(host->netlink);
}

const struct address *receiver_host_address(const struct receiver_host *host, uint32_t ifindex,
					    const struct hb_addr *addr)
{
	array_for_each(address, &host->addresses)
		if (address->ifindex == ifindex && addr_equal(&address->addr, addr))
			return address;
	return NULL;
}

struct links receiver_host_reply_links(const struct receiver_host *host,
				       const struct receiver_config *config)
{
	struct nexthops gateways[] = { nexthops_of_default_route(host->netlink, HB_IPV4),
				       nexthops_of_default_route(host->netlink, HB_IPV6) };
	struct links links = { 0 };

	array_for_each(link, &host->links) {
		bool wanted = link == host->link;

		for (size_t i = 0; i < ARRAY_SIZE(gateways); i++)
			array_for_each(gateway, &gateways[i])
				wanted |= gateway->ifindex == link->ifindex;
		/* With no sources there is no tunnel. */
		if (wanted && link->ethernet && config->sources.count)
			*array_push(&links) = *link;
	}
	free(gateways[0].items);
	free(gateways[1].items);
	return links;
}
