/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Keeps clients out by their address: `allow`, `deny` and blocks (include/policy/filter.h). */
#pragma once

#include "balancer/packet_ctx.h"
#include "balancer/policies/maps.h"
#include "balancer/service_lookup.h"

/* In host order. An IPv4 address is all in `low`. */
struct wide_address {
	__u64 high;
	__u64 low;
};

/* Of `a - b - borrow`: 1 or 0. */
static __always_inline __u64 borrow_of(__u64 a, __u64 b, __u64 borrow)
{
	return ((~a & b) | (~(a ^ b) & (a - b - borrow))) >> 63;
}

/* How many of the node's addresses are lower. It has no branch, as none could be predicted. */
static __always_inline __u64 node_search(const struct hb_filter_node *node,
					 struct wide_address address, bool ipv6)
{
	__u64 count = 0;

#pragma unroll
	for (__u64 step = (ipv6 ? HB_NODE_IPV6 : HB_NODE_IPV4) / 2; step; step /= 2) {
		const __u64 at = count + step - 1;
		__u64 is_lower = ipv6 ? -borrow_of(node->ipv6[at][0], address.high,
						   borrow_of(node->ipv6[at][1], address.low, 0))
				      : hb_is_less(node->ipv4[at], address.low);

		opaque(is_lower);
		is_lower &= step;
		/* Or the sum becomes an OR, after which Linux 6.1 knows no bound for it. */
		opaque(is_lower);
		count += is_lower;
	}
	return count;
}

/* The filter is looked up once, so all its nodes come from one version. */
static __always_inline bool filter_refuses(__u32 scope, struct wide_address address, bool ipv6)
{
	void *map = array_at(&hb_filters, scope);
	__u32 value = ipv6;

	if (!map)
		return false;
#pragma nounroll
	for (int level = 0; level < HB_FILTER_LEVELS; level++) {
		const struct hb_filter_node *node = array_at(map, value);

		if (!node)
			return false;
		value = node->values[node_search(node, address, ipv6)];
		if ((__s32)value <= 0)
			break;
	}
	return value == HB_FILTER_FOREVER ||
	       (value & HB_FILTER_REFUSES && !second_has_come(value - HB_FILTER_REFUSES));
}

/* `ipv6` is a constant. */
static __always_inline enum hb_drop filter_judge(__u32 service, struct wide_address address,
						 bool ipv6)
{
	if (filter_refuses(HB_FILTER_BLOCKS, address, ipv6))
		return HB_DROP_BLOCKED;
	if (filter_refuses(HB_FILTER_GLOBAL, address, ipv6) ||
	    (service && filter_refuses(service & HB_LISTED_ID, address, ipv6)))
		return HB_DROP_DENIED;
	return HB_DROP_NONE;
}

__noinline int filter_judge_ipv4(__u32 service, __u32 address)
{
	return filter_judge(service, (struct wide_address){ 0, address }, false);
}

__noinline int filter_judge_ipv6(__u32 service, __u64 high, __u64 low)
{
	return filter_judge(service, (struct wide_address){ high, low }, true);
}

/* `service` is 0 for a packet that is to none. */
static __always_inline enum hb_drop filter_judge_client(__u32 service, const __be32 *client,
							bool ipv6)
{
	const __u64 *halves = (const __u64 *)client;

	return ipv6 ? filter_judge_ipv6(service, bpf_be64_to_cpu(halves[0]),
					bpf_be64_to_cpu(halves[1]))
		    : filter_judge_ipv4(service, bpf_ntohl(*client));
}

/* An ICMP error counts as its flow's client's, whoever has sent it. */
__noinline int stage_filter(struct packet_ctx *pkt)
{
	if (!pkt)
		return STEP_PASS;
	return packet_drop_or(
		pkt, filter_judge_client(pkt->service, pkt->ip.source.word, ip_is_ipv6(&pkt->ip)),
		STEP_NEXT);
}

/* What another balancer has sent here is its check, or has been through its policies. */
__noinline int stage_exempt(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	if (!pkt || !policy_get(pkt->service)->has_peers)
		return STEP_NEXT;
	pkt->local_backend = service_find_local(ctx, pkt->service & HB_LISTED_ID);
	if (pkt->local_backend)
		pkt->service &= ~(HB_LISTED_FILTERED | HB_LISTED_POLICIES);
	return STEP_NEXT;
}
