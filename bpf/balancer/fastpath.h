/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The fast path: whole TCP and UDP packets with no tag, options or extension headers. */
#pragma once

#include "balancer/select.h"
#include "balancer/service_lookup.h"

static __always_inline __u32 tcp_kind(__u8 flags)
{
	if (likely(!(flags & (TCP_FIN | TCP_SYN | TCP_RST))))
		return HB_PACKET_TCP;
	if (flags & (TCP_FIN | TCP_RST))
		return HB_PACKET_CLOSE;
	return flags & TCP_ACK ? HB_PACKET_TCP : HB_PACKET_SYN;
}

static __always_inline bool ip_is_plain(const void *ip, bool ipv6)
{
	__u8 first = *(const __u8 *)ip;

	if (ipv6)
		return first >> 4 == 6;
	return likely(first == 0x45) &&
	       !(((const struct iphdr *)ip)->frag_off & bpf_htons(IP_MF | IP_OFFSET));
}

/* `protocol` is a constant. */
static __always_inline int plain_handle_transport(struct xdp_md *ctx, const struct target *target,
						  void *ip, const void *end, __u32 protocol,
						  bool ipv6)
{
	const __u32 size = ip_header_size(ipv6) + (protocol == IPPROTO_TCP ? sizeof(struct tcphdr)
									   : sizeof(struct udphdr));
	const __u8 *transport = ip + ip_header_size(ipv6);
	struct hb_tuple tuple = { ip_source(ip, ipv6), ip_destination(ip, ipv6), 0, protocol,
				  ipv6 };
	__u32 length = ip_length(ip, ipv6);
	__u32 extent = end - ip;
	__u32 service;

	if (unlikely(ip + size > end || length < size))
		return VERDICT_UNUSUAL;
	if (unlikely(extent < length)) {
		if (!frame_has_packet(ctx, length))
			return VERDICT_UNUSUAL;
		extent = length;
	}
	tuple.ports = *(const __u32 *)transport;
	service = target_service(target, &tuple);
	if (unlikely(!service))
		return target_unclaimed(target->vip->local, DROP(NO_SERVICE));
	return schedule_and_send(ctx, service, &tuple,
				 protocol == IPPROTO_TCP ? tcp_kind(transport[TCP_FLAGS_OFFSET])
							 : HB_PACKET_UDP,
				 length, extent, target->watched);
}

static __always_inline int plain_handle_ip(struct xdp_md *ctx, void *ip, const void *end,
					   bool watched, bool ipv6)
{
	struct target target = { .watched = watched };

	if (unlikely(ip + ip_header_size(ipv6) > end))
		return XDP_PASS;
	/* A neighbour solicitation for a VIP is sent to a group. */
	if (!target_find(&target, ip_destination(ip, ipv6), ipv6))
		return ipv6 && unlikely(ip_protocol(ip, ipv6) == IPPROTO_ICMPV6) ? VERDICT_UNUSUAL
										 : XDP_PASS;
	if (likely(ip_is_plain(ip, ipv6))) {
		if (likely(ip_protocol(ip, ipv6) == IPPROTO_TCP))
			return plain_handle_transport(ctx, &target, ip, end, IPPROTO_TCP, ipv6);
		if (likely(ip_protocol(ip, ipv6) == IPPROTO_UDP))
			return plain_handle_transport(ctx, &target, ip, end, IPPROTO_UDP, ipv6);
	}
	return VERDICT_UNUSUAL;
}

static __always_inline int plain_handle(struct xdp_md *ctx, bool watched)
{
	struct ethhdr *eth = frame_start(ctx);
	const void *end = frame_end(ctx);
	__be16 type;

	if (unlikely((void *)(eth + 1) > end))
		return XDP_PASS;
	type = frame_type(eth);
	if (likely(type == bpf_htons(ETH_P_IP)))
		return plain_handle_ip(ctx, eth + 1, end, watched, false);
	if (likely(type == bpf_htons(ETH_P_IPV6)))
		return plain_handle_ip(ctx, eth + 1, end, watched, true);
	if (vlan_is_type(type))
		return VERDICT_TAGGED;
	return type == bpf_htons(ETH_P_ARP) ? VERDICT_UNUSUAL : XDP_PASS;
}
