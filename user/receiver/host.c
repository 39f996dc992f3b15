// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "receiver/host.h"

#include <stdlib.h>

#include "dataplane/bpf_util.h"
#include "net/default_routes.h"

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
	free(host->gateways.items);
	free(host->addresses.items);
	free(host->links.items);
	netlink_close(host->netlink);
}

void receiver_host_route(struct receiver_host *host, const struct receiver_config *config)
{
	free(host->gateways.items);
	host->gateways = default_routes_from(host->netlink, config->vips.items, config->vips.count,
					     links_vrf(&host->links, host->link));
}

const struct link *receiver_host_home(const struct receiver_host *host, const struct link *link)
{
	return links_vrf(&host->links, link) ?: links_find_index(&host->links, LOOPBACK_IFINDEX);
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
	struct links links = { 0 };

	array_for_each(link, &host->links) {
		bool wanted = link == host->link;

		array_for_each(gateway, &host->gateways)
			wanted |= gateway->ifindex == link->ifindex;
		/* With no sources there is no tunnel. */
		if (wanted && link->ethernet && config->sources.count)
			*array_push(&links) = *link;
	}
	return links;
}
