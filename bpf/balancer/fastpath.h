/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The fast path: whole TCP and UDP packets with no VLAN tag, options or extension headers, of
 * services with no extras. It is the stages' own helpers, inlined for each family and protocol, and
 * keeps what it knows in registers. Anything else it leaves to the pipeline. Each function gives
 * the XDP action.
 */
#pragma once

#include "balancer/pipeline.h"

static __always_inline bool ip_is_plain(const void *ip, bool ipv6)
{
	__u8 first = *(const __u8 *)ip;

	if (ipv6)
		return first >> 4 == 6;
	return likely(first == IP_VERSION_AND_SIZE) &&
	       !(((const struct iphdr *)ip)->frag_off & bpf_htons(IP_MF | IP_OFFSET));
}

/* `extent` is the packet's length with any trailer. */
static __always_inline int fastpath_send(struct xdp_md *ctx, __u32 backend, __u32 word,
					 const struct datagram *inner, __u32 extent)
{
	const struct hb_path *path = path_get(backend, word);
	enum hb_forward forward =
		likely(path && extent <= path->mtu) ? path->express : HB_FORWARD_NONE;
	enum hb_drop drop;

	if (likely(forward == HB_FORWARD_IPIP))
		drop = forward_frame(ctx, path, inner, HB_FORWARD_IPIP);
	else if (likely(forward == HB_FORWARD_GUE))
		drop = forward_frame(ctx, path, inner, HB_FORWARD_GUE);
	else if (likely(forward == HB_FORWARD_L2))
		drop = forward_frame(ctx, path, inner, HB_FORWARD_L2);
	else
		return pipeline_resume(ctx, backend, inner->length, inner->entropy,
				       inner->ipv6 ? HB_IPV6 : HB_IPV4);
	if (unlikely(drop != HB_DROP_NONE))
		return count_drop(drop);
	count_traffic(backend, inner->length);
	return likely(path->ifindex == ctx->ingress_ifindex) ? XDP_TX
							     : bpf_redirect(path->ifindex, 0);
}

static __always_inline int fastpath_schedule(struct xdp_md *ctx, __u32 service,
					     const struct hb_tuple *tuple, __u32 kind, __u32 length,
					     __u32 extent)
{
	__u64 hash = hb_hash_tuple(&config.secret, tuple);
	const struct datagram inner = { .length = length, .entropy = hash, .ipv6 = tuple->ipv6 };
	__u32 word = 0;
	__u32 id = flow_established(hash, service, kind, &word);

	if (unlikely(!id)) {
		struct choice choice = table_choose(service & HB_LISTED_ID, tuple);
		const struct hb_backend *backend;

		id = service & HB_LISTED_TRACKED ? flow_schedule(hash, choice, service, kind)
						 : choice.backend;
		backend = array_at(&hb_backends, id);
		if (unlikely(!id || !backend))
			return count_drop(HB_DROP_NO_BACKEND);
		word = READ_ONCE(backend->word);
	}
	return fastpath_send(ctx, id, word, &inner, extent);
}

/* `protocol` is a constant, like `ipv6`. */
static __always_inline int fastpath_transport(struct xdp_md *ctx, const struct hb_vip_match *match,
					      void *ip, const void *end, __u32 protocol, bool ipv6)
{
	const __u32 size = ip_header_size(ipv6) + transport_header_size(protocol);
	const __u8 *transport = ip + ip_header_size(ipv6);
	struct hb_tuple tuple = { ip_source(ip, ipv6), ip_destination(ip, ipv6), 0, protocol,
				  ipv6 };
	__u32 length = ip_length(ip, ipv6);
	__u32 extent = end - ip;
	__u32 service;

	if (unlikely(ip + size > end || length < size))
		return pipeline_run(ctx);
	if (unlikely(extent < length)) {
		if (!frame_has_packet(ctx, length))
			return pipeline_run(ctx);
		extent = length;
	}
	tuple.ports = *(const __u32 *)transport;
	service = hb_service_find(match, protocol, tuple.ports >> 16);
	if (unlikely(!service))
		return match->vip->local ? XDP_PASS : count_drop(HB_DROP_NO_SERVICE);
	if (unlikely(service & HB_LISTED_EXTRAS))
		return pipeline_run(ctx);
	return fastpath_schedule(ctx, service, &tuple, transport_kind(protocol, transport), length,
				 extent);
}

static __always_inline int fastpath_ip(struct xdp_md *ctx, void *ip, const void *end, bool ipv6)
{
	struct hb_vip_match match;

	if (unlikely(ip + ip_header_size(ipv6) > end))
		return XDP_PASS;
	/* A neighbour solicitation for a VIP is sent to a group. */
	if (!vip_lookup(&match, ip_destination(ip, ipv6), ipv6))
		return ipv6 && unlikely(ip_protocol(ip, ipv6) == IPPROTO_ICMPV6) ? pipeline_run(ctx)
										 : XDP_PASS;
	if (likely(ip_is_plain(ip, ipv6))) {
		if (likely(ip_protocol(ip, ipv6) == IPPROTO_TCP))
			return fastpath_transport(ctx, &match, ip, end, IPPROTO_TCP, ipv6);
		if (likely(ip_protocol(ip, ipv6) == IPPROTO_UDP))
			return fastpath_transport(ctx, &match, ip, end, IPPROTO_UDP, ipv6);
	}
	return pipeline_run(ctx);
}

static __always_inline int fastpath_run(struct xdp_md *ctx)
{
	struct ethhdr *eth;
	const void *end;
	__be16 type;

	if (capture_is_on())
		return pipeline_run(ctx);
	eth = frame_start(ctx);
	end = frame_end(ctx);
	if (unlikely((void *)(eth + 1) > end))
		return XDP_PASS;
	type = frame_type(eth);
	if (likely(type == bpf_htons(ETH_P_IP)))
		return fastpath_ip(ctx, eth + 1, end, false);
	if (likely(type == bpf_htons(ETH_P_IPV6)))
		return fastpath_ip(ctx, eth + 1, end, true);
	return vlan_is_type(type) || type == bpf_htons(ETH_P_ARP) ? pipeline_run(ctx) : XDP_PASS;
}
