/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Whether a frame is for a VIP of the installed service map. include/service_map.h does the rest.
 */
#pragma once

#include "balancer/nat/maps.h"

static __always_inline const struct hb_service_map *service_map_get(void)
{
	void *map = array_at(&hb_service_map, 0);

	return likely(map) ? array_at(map, 0) : NULL;
}

static __always_inline bool vip_lookup(struct hb_vip_match *match, const __be32 *address, bool ipv6)
{
	const struct hb_service_map *map = service_map_get();

	return likely(map) && hb_vip_find(match, map, config.service_map_mask, address, ipv6);
}

/* False only if the address is certainly no VIP. `hash` is from hb_cache_hash(). */
static __always_inline bool vip_is_possible(__u64 hash)
{
	return !READ_ONCE(globals.service_cache.no_vip[hash]);
}

static __always_inline __u32 service_find_cached(__u64 hash, const struct hb_tuple *tuple)
{
	__u32 key = hb_cached_port_key(tuple->ports, tuple->protocol, tuple->ipv6);
	const struct hb_cached_port *port =
		&globals.service_cache.ports[hb_cached_port_index(hash, key)];

	opaque(port);
	return hb_cached_port_service(port, tuple->destination, key, tuple->ipv6);
}

/*
 * The backend that is this host, if another backend of the service has sent the frame. That host
 * balances too, and has chosen this one; choosing again could send the frame back.
 */
static __always_inline __u32 service_find_local(struct xdp_md *ctx, __u32 service)
{
	const struct hb_service_map *map = service_map_get();
	__u8 sender[ETH_ALEN];

	return map && !bpf_xdp_load_bytes(ctx, ETH_ALEN, sender, sizeof(sender))
		       ? hb_port_find(map, config.service_map_mask, hb_peer_key(service, sender))
		       : 0;
}

enum frame_class {
	FRAME_OTHER, /* none of the balancer's business */
	FRAME_TO_VIP,
	FRAME_FOR_NAT, /* not to a VIP, but it may concern a session */
	FRAME_ARP,
	FRAME_ICMP6, /* not to a VIP, but a neighbour solicitation for one goes to a group */
};

/* `ipv6` is a constant. `match` is set for FRAME_TO_VIP. */
static __always_inline enum frame_class frame_classify_ip(struct hb_vip_match *match, void *ip,
							  const void *end, bool ipv6)
{
	if (unlikely(ip + ip_header_size(ipv6) > end))
		return FRAME_OTHER;
	if (vip_lookup(match, ip_destination(ip, ipv6), ipv6))
		return FRAME_TO_VIP;
	if (nat_may_concern(ip, ipv6))
		return FRAME_FOR_NAT;
	return ipv6 && unlikely(ip_protocol(ip, ipv6) == IPPROTO_ICMPV6) ? FRAME_ICMP6
									 : FRAME_OTHER;
}

/* `type` is where the frame has its EtherType. */
static __always_inline enum frame_class frame_classify(struct hb_vip_match *match, __be16 *type,
						       const void *end)
{
	if (*type == ip_ethertype(false))
		return frame_classify_ip(match, type + 1, end, false);
	if (*type == ip_ethertype(true))
		return frame_classify_ip(match, type + 1, end, true);
	return *type == bpf_htons(ETH_P_ARP) ? FRAME_ARP : FRAME_OTHER;
}
