// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/path.h"

#include <arpa/inet.h>
#include <netinet/ip.h>
#include <string.h>
#include <sys/param.h>

#include "util/addr.h"

/* Of the header that bpf/lib/tunnel.h writes, with the fields that vary left zero. */
static uint16_t outer_checksum(const struct hb_path *path)
{
	struct iphdr ip = { .version = 4,
			    .ihl = 5,
			    .frag_off = htons(IP_DF),
			    .ttl = HB_OUTER_TTL,
			    .saddr = path->addresses[0],
			    .daddr = path->addresses[1] };
	uint16_t words[sizeof(ip) / 2];
	uint32_t sum = 0;

	memcpy(words, &ip, sizeof(ip));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		sum += words[i];
	return sum % 0xffff;
}

static void path_add_tunnel(struct hb_path *path, const struct plan_backend *backend)
{
	size_t size = addr_size(&backend->key.address);

	memcpy(path->addresses, backend->path.source.word, size);
	memcpy((uint8_t *)path->addresses + size, backend->key.address.word, size);
	if (!(path->flags & HB_PATH_IPV6))
		path->checksum = outer_checksum(path);
}

static void path_add_nat(struct hb_path *path, const struct plan_backend *backend)
{
	memcpy(path->nat.backend, backend->key.address.word, sizeof(path->nat.backend));
	memcpy(path->nat.sources, backend->path.nat_source_ids, backend->path.nat_source_count);
	path->nat_sources = backend->path.nat_source_count;
	path->nat_express = path->express ? backend->key.address.family : 0;
	path->express = HB_FORWARD_NONE;
}

/* The fast path sends to one next hop, without tags. */
static bool path_is_express(const struct hb_path *path)
{
	return !path->tags && !path->ecmp_group &&
	       !(path->flags & (HB_PATH_PEERS | HB_PATH_DETOUR | HB_PATH_TO_HOST)) &&
	       path->forward != HB_FORWARD_LOCAL;
}

struct hb_path path_build(const struct plan_backend *backend, const struct hb_path *live)
{
	const struct plan_path *planned = &backend->path;
	bool ipv6 = backend->key.address.family == HB_IPV6;
	struct hb_path path = { .forward = planned->forward,
				.flags = planned->flags | (ipv6 ? HB_PATH_IPV6 : 0) };
	uint32_t overhead = hb_path_overhead(&path);

	if (!planned->forward || planned->mtu <= overhead ||
	    (!planned->resolved &&
	     (live->ifindex != planned->ifindex || live->tags != planned->tags)))
		return (struct hb_path){ 0 };
	path.ifindex = planned->ifindex;
	path.tags = planned->tags;
	path.ecmp_group = planned->ecmp_group_id;
	path.mtu = MIN(planned->mtu, IP_MAXPACKET) - overhead;
	path.tunnel_port = htons(planned->port);
	path.express = path_is_express(&path) ? path.forward : HB_FORWARD_NONE;
	memcpy(path.macs, planned->resolved ? planned->next_mac : live->macs, ETH_ALEN);
	memcpy(path.macs + ETH_ALEN, planned->own_mac, ETH_ALEN);
	if (overhead)
		path_add_tunnel(&path, backend);
	if (hb_forward_is_nat(path.forward))
		path_add_nat(&path, backend);
	return path;
}
