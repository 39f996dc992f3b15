/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The fast path: whole TCP and UDP packets with no options or extension headers, of services with
 * no extras. It inlines the stages' own helpers for each family and protocol, and needs no packet
 * context. Anything else it leaves to the pipeline. Each function gives the XDP action.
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

/* Only the pipeline gives a frame its tags back. */
static __always_inline int fastpath_pass(struct xdp_md *ctx, __u64 tags)
{
	return unlikely(tags) ? pipeline_run(ctx, tags, 0) : XDP_PASS;
}

/* `extent` is the packet's length with any trailer. */
static __always_inline int fastpath_send(struct xdp_md *ctx, __u64 tags, __u32 backend, __u32 word,
					 const struct datagram *inner, __u32 extent)
{
	const struct hb_path *path = path_get(backend, word);
	enum hb_forward forward =
		likely(path && extent <= path->mtu) ? path->express : HB_FORWARD_NONE;
	enum hb_drop drop;

	if (unlikely(forward == HB_FORWARD_NONE))
		return pipeline_resume(ctx, tags, backend, inner->length, inner->entropy);
	/* The common modes each get code of their own. */
	if (likely(forward == HB_FORWARD_IPIP))
		drop = forward_frame(ctx, path, inner, HB_FORWARD_IPIP);
	else if (likely(forward == HB_FORWARD_GUE))
		drop = forward_frame(ctx, path, inner, HB_FORWARD_GUE);
	else if (likely(forward == HB_FORWARD_L2))
		drop = forward_frame(ctx, path, inner, HB_FORWARD_L2);
	else
		drop = forward_frame(ctx, path, inner, forward);
	if (unlikely(drop != HB_DROP_NONE))
		return count_drop(drop);
	count_traffic(backend, inner->length);
	return likely(path->ifindex == ctx->ingress_ifindex) ? XDP_TX
							     : bpf_redirect(path->ifindex, 0);
}

/* A packet as far as the fast path has read it. */
struct segment {
	struct hb_tuple tuple;
	const __u8 *header; /* of TCP or UDP */
	__u32 length; /* of the IP packet */
	__u32 extent; /* the same with any trailer */
};

static __always_inline __u64 segment_event(const struct segment *segment)
{
	return transport_event(segment->tuple.protocol, segment->header,
			       segment->length - ip_header_size(segment->tuple.ipv6));
}

/* The backend of a flow whose entry needs no write, or 0. Also gives its word. */
static __always_inline __u32 fastpath_established(const struct segment *segment, __u64 hash,
						  __u32 service, __u32 *word)
{
	bool udp = segment->tuple.protocol == IPPROTO_UDP;
	__u64 entry;

	if (unlikely(!transport_is_plain(segment->tuple.protocol, segment->header)))
		return 0;
	entry = flow_peek(hash);
	if (!udp && unlikely(!(entry & HB_FLOW_DATA)) && segment_event(segment) & HB_PACKET_DATA)
		return 0;
	return flow_follow(entry, service, udp ? HB_PACKET_UDP : HB_PACKET_TCP, word);
}

static __always_inline int fastpath_schedule(struct xdp_md *ctx, __u64 tags, __u32 service,
					     const struct segment *segment)
{
	__u64 hash = hb_hash_tuple(&config.secret, &segment->tuple);
	const struct datagram inner = { segment->length, hash, segment->tuple.ipv6 };
	struct flow_log *log = array_at(&hb_flow_logs, 0);
	bool tracked = log && service & HB_LISTED_TRACKED;
	__u32 word = 0;
	__u32 id = tracked && !log->logging ? fastpath_established(segment, hash, service, &word) : 0;

	if (!id) {
		struct choice choice = table_choose(service & HB_LISTED_ID, &segment->tuple);
		const struct hb_backend *backend;

		id = choice.backend;
		if (likely(tracked)) {
			__u64 event = segment_event(segment) | event_pack(id, 0, 0);

			if (unlikely(event & HB_PACKET_FOLLOWER))
				return pipeline_run(ctx, tags, service);
			if (unlikely(!flow_defer(log, hash, event, service, choice.slot)))
				id = flow_schedule(hash, event, service);
		}
		backend = array_at(&hb_backends, id);
		if (unlikely(!id || !backend))
			return count_drop(HB_DROP_NO_BACKEND);
		word = READ_ONCE(backend->word);
	}
	return fastpath_send(ctx, tags, id, word, &inner, segment->extent);
}

/* `protocol` is a constant, like `ipv6`. */
static __always_inline int fastpath_transport(struct xdp_md *ctx, __u64 tags,
					      const struct hb_vip_match *match, void *ip,
					      const void *end, __u32 protocol, bool ipv6)
{
	const __u32 size = ip_header_size(ipv6) + transport_header_size(protocol);
	const __u8 *transport = ip + ip_header_size(ipv6);
	struct hb_tuple tuple = { ip_source(ip, ipv6), ip_destination(ip, ipv6), 0, protocol,
				  ipv6 };
	__u32 length = ip_length(ip, ipv6);
	__u32 extent = end - ip;
	__u32 service;

	if (unlikely(ip + size > end || length < size))
		return pipeline_run(ctx, tags, 0);
	if (unlikely(extent < length)) {
		if (!frame_has_packet(ctx, length))
			return pipeline_run(ctx, tags, 0);
		extent = length;
	}
	tuple.ports = *(const __u32 *)transport;
	service = hb_service_find(match, protocol, tuple.ports >> 16);
	if (unlikely(!service))
		return match->vip->local ? fastpath_pass(ctx, tags)
					 : count_drop(HB_DROP_NO_SERVICE);
	if (unlikely(service & HB_LISTED_EXTRAS))
		return pipeline_run(ctx, tags, service);
	return fastpath_schedule(ctx, tags, service,
				 &(struct segment){ tuple, transport, length, extent });
}

static __always_inline int fastpath_ip(struct xdp_md *ctx, __u64 tags, void *ip, const void *end,
				       bool ipv6)
{
	struct hb_vip_match match;
	enum frame_class class = frame_classify_ip(&match, ip, end, ipv6);

	if (class != FRAME_TO_VIP)
		return class == FRAME_OTHER ? fastpath_pass(ctx, tags) : pipeline_run(ctx, tags, 0);
	if (likely(ip_is_plain(ip, ipv6))) {
		if (likely(ip_protocol(ip, ipv6) == IPPROTO_TCP))
			return fastpath_transport(ctx, tags, &match, ip, end, IPPROTO_TCP, ipv6);
		if (likely(ip_protocol(ip, ipv6) == IPPROTO_UDP))
			return fastpath_transport(ctx, tags, &match, ip, end, IPPROTO_UDP, ipv6);
	}
	return pipeline_run(ctx, tags, 0);
}

static __always_inline int fastpath_run(struct xdp_md *ctx)
{
	struct ethhdr *eth = frame_start(ctx);
	const void *end = frame_end(ctx);
	__u64 tags = 0;

	if (unlikely((void *)(eth + 1) > end))
		return XDP_PASS;
	if (unlikely(frame_type(eth) != ip_ethertype(false) && vlan_is_type(frame_type(eth)))) {
		tags = vlan_strip(ctx);
		eth = frame_start(ctx);
		end = frame_end(ctx);
		if (!tags || (void *)(eth + 1) > end)
			return XDP_PASS;
	}
	if (likely(frame_type(eth) == ip_ethertype(false)))
		return fastpath_ip(ctx, tags, eth + 1, end, false);
	if (likely(frame_type(eth) == ip_ethertype(true)))
		return fastpath_ip(ctx, tags, eth + 1, end, true);
	return frame_type(eth) == bpf_htons(ETH_P_ARP) ? pipeline_run(ctx, tags, 0) : XDP_PASS;
}
