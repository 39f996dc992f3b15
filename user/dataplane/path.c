// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/path.h"

#include <arpa/inet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <string.h>
#include <sys/param.h>

#define OUTER_TTL 64

static void path_add_ipv4(struct hb_path *path, const struct plan_backend *backend)
{
	/* With DF the packet is atomic, so its id may always be 0 (RFC 6864). */
	struct iphdr ip = { .version = 4,
			    .ihl = 5,
			    .frag_off = htons(IP_DF),
			    .ttl = OUTER_TTL,
			    .saddr = backend->path.source.word[0],
			    .daddr = backend->key.address.word[0] };
	uint16_t words[sizeof(ip) / 2];
	uint32_t sum = 0;

	memcpy(words, &ip, sizeof(ip));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		sum += words[i];
	path->checksum = sum % 0xffff;
	memcpy(path->header + ETH_HLEN, &ip, sizeof(ip));
}

static void path_add_ipv6(struct hb_path *path, const struct plan_backend *backend)
{
	struct ip6_hdr ip = { .ip6_hlim = OUTER_TTL };

	memcpy(&ip.ip6_src, backend->path.source.word, sizeof(ip.ip6_src));
	memcpy(&ip.ip6_dst, backend->key.address.word, sizeof(ip.ip6_dst));
	memcpy(path->header + ETH_HLEN, &ip, sizeof(ip));
}

/* The fast path knows the three common modes, to one untagged next hop. */
static bool path_is_express(const struct hb_path *path)
{
	return !path->tags && !path->ecmp_group && !(path->flags & HB_PATH_PEERS) &&
	       (path->forward == HB_FORWARD_GUE || path->forward == HB_FORWARD_IPIP ||
		path->forward == HB_FORWARD_L2);
}

struct hb_path path_build(const struct plan_backend *backend, const struct hb_path *live)
{
	const struct plan_path *planned = &backend->path;
	bool ipv6 = backend->key.address.family == HB_IPV6;
	struct ethhdr eth = { .h_proto = htons(ipv6 ? ETH_P_IPV6 : ETH_P_IP) };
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
	path.port = htons(planned->port);
	path.express = path_is_express(&path) ? path.forward : HB_FORWARD_NONE;
	memcpy(eth.h_dest, planned->resolved ? planned->next_mac : live->header, ETH_ALEN);
	memcpy(eth.h_source, planned->own_mac, ETH_ALEN);
	memcpy(path.header, &eth, sizeof(eth));
	if (overhead)
		(ipv6 ? path_add_ipv6 : path_add_ipv4)(&path, backend);
	return path;
}
