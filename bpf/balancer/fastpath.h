/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The fast path: whole TCP and UDP packets with no options or extension headers, of services with
 * no extras but hops, NAT and most policies. It inlines the stages' own helpers for each family and
 * protocol, and needs no packet context. Anything else it leaves to the pipeline. Each function
 * gives the XDP action.
 */
#pragma once

#include "balancer/fastpath/hops.h"
#include "balancer/fastpath/nat.h"
#include "balancer/pipeline.h"
#include "balancer/policies/sample.h"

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
	enum hb_forward forward = likely(extent <= path->mtu) ? path->express : HB_FORWARD_NONE;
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
	/* The frame is unchanged. A capture sees only what the pipeline drops. */
	if (unlikely(drop != HB_DROP_NONE))
		return pipeline_resume(ctx, tags, backend, inner->length, inner->entropy);
	count_packet(&hb_traffic, backend, inner->length);
	return path_action(ctx, path);
}

/* For a packet that has no current entry: whether a policy must see it. */
static __always_inline bool segment_needs_policies(const struct segment *segment, __u32 service)
{
	return policies_are_on() && unlikely(service & HB_LISTED_POLICIES) &&
	       (service & (HB_LISTED_LEAST | HB_LISTED_PERSIST) ||
		segment->tuple.protocol == IPPROTO_UDP ||
		segment->header[TCP_FLAGS_OFFSET] & TCP_SYN);
}

static __always_inline bool segment_needs_persisting(const struct segment *segment, __u32 service)
{
	const __u64 *halves = (const __u64 *)segment->tuple.source;

	if (!policy_is_on(HB_TABLE_CLIENTS) || !(service & HB_LISTED_PERSIST))
		return false;
	return segment->tuple.ipv6
		       ? !persist_is_current(service, halves[0], halves[1], HB_IPV6)
		       : !persist_is_current(service, *segment->tuple.source, 0, HB_IPV4);
}

static __always_inline int fastpath_schedule(struct xdp_md *ctx, __u64 tags, __u32 service,
					     const struct segment *segment, __u32 extent)
{
	__u64 hash = segment_hash(&config.flow_secret, segment);
	const struct datagram inner = { segment->length, hash, segment->tuple.ipv6 };
	const bool needs_policies = segment_needs_policies(segment, service);
	struct hb_flow_log *log = NULL;
	__u32 word = 0;
	__u32 id = 0;

	if (likely(service & HB_LISTED_TRACKED) && (needs_policies || !(log = log_in_use())))
		id = segment_follow(segment, flow_peek(hash), service, &word);
	if (!id) {
		struct choice choice;

		if (needs_policies)
			return pipeline_run(ctx, tags, service);
		choice = table_choose(service & HB_LISTED_ID, &segment->tuple);
		id = choice.backend;
		if (likely(service & HB_LISTED_TRACKED)) {
			__u64 event = segment_event(segment);

			if (unlikely(event & HB_PACKET_FOLLOWER))
				return pipeline_run(ctx, tags, service);
			id = segment_track(log, hash, event, service, choice);
		}
		if (unlikely(!id))
			return pipeline_run(ctx, tags, service);
		word = READ_ONCE(backend_get(id)->word);
	}
	return fastpath_send(ctx, tags, id, word, &inner, extent);
}

static __always_inline int fastpath_extras(struct xdp_md *ctx, __u64 tags, __u32 service,
					   const struct segment *segment, __u32 extent)
{
	int action = FASTPATH_DECLINED;

	if (segment->tuple.protocol == IPPROTO_TCP &&
	    (service & HB_LISTED_EXTRAS) == HB_LISTED_HOPS &&
	    !segment_needs_policies(segment, service))
		action = fastpath_hops(ctx, service, segment, extent);
	else if (nat_is_on() && (service & HB_LISTED_EXTRAS & ~HB_LISTED_PERSIST) == HB_LISTED_NAT)
		action =
			segment->tuple.ipv6
				? express_request_ipv6(ctx, tags, service, segment->tuple.protocol)
				: express_request_ipv4(ctx, tags, service, segment->tuple.protocol);
	return action == FASTPATH_DECLINED ? pipeline_run(ctx, tags, service) : action;
}

/* For a packet whose client is kept out, unless only the pipeline can tell that it is exempt. */
static __always_inline int fastpath_refuse(struct xdp_md *ctx, __u64 tags, __u32 service,
					   enum hb_drop drop)
{
	return service & HB_LISTED_NAT || capture_is_on() || policy_get(service)->has_peers
		       ? pipeline_run(ctx, tags, service)
		       : count_drop(drop);
}

/* For a plain packet that may be a NAT session's reply. */
static __always_inline int fastpath_reply(struct xdp_md *ctx, __u64 tags, __u32 protocol, bool ipv6)
{
	int action = ipv6 ? express_reply_ipv6(ctx, protocol) : express_reply_ipv4(ctx, protocol);

	return unlikely(action == FASTPATH_DECLINED) ? pipeline_run(ctx, tags, 0) : action;
}

/* For a packet that is to no VIP. */
static __always_inline int fastpath_other(struct xdp_md *ctx, __u64 tags, void *ip, bool ipv6)
{
	__u8 protocol = ip_protocol(ip, ipv6);

	if (!nat_may_concern(ip, ipv6))
		return fastpath_pass(ctx, tags);
	if (likely(protocol_is_served(protocol) && mac_is_usual(ctx, ip - ETH_HLEN) &&
		   ip_is_plain(ip, ipv6)))
		return fastpath_reply(ctx, tags, protocol, ipv6);
	return pipeline_run(ctx, tags, 0);
}

/* `protocol` is a constant, like `ipv6`. `vip_hash` is from hb_cache_hash(). */
static __always_inline int fastpath_transport(struct xdp_md *ctx, __u64 tags, __u64 vip_hash,
					      void *ip, const void *end, __u32 protocol, bool ipv6)
{
	const __u32 size = ip_header_size(ipv6) + transport_header_size(protocol);
	__u32 extent = end - ip;
	struct hb_vip_match match;
	struct segment segment;
	__u32 service;

	if (unlikely(ip + size > end))
		return pipeline_run(ctx, tags, 0);
	segment = segment_read(ip, protocol, ipv6);
	service = service_find_cached(vip_hash, &segment.tuple);
	if (unlikely(segment.length < size))
		return pipeline_run(ctx, tags, 0);
	if (unlikely(extent < segment.length)) {
		if (!frame_has_packet(ctx, segment.length))
			return pipeline_run(ctx, tags, 0);
		extent = segment.length;
	}
	if (unlikely(!service)) {
		/* NAT may send from a VIP. */
		if (nat_may_concern(ip, ipv6))
			return fastpath_reply(ctx, tags, protocol, ipv6);
		if (!vip_lookup(&match, segment.tuple.destination, ipv6))
			return fastpath_pass(ctx, tags);
		service = hb_service_find(&match, protocol, segment.tuple.ports >> 16);
		if (unlikely(!service) && match.vip->local)
			return fastpath_pass(ctx, tags);
		if (unlikely(!service))
			return capture_wants(0, segment.tuple.source, ipv6, true)
				       ? pipeline_run(ctx, tags, 0)
				       : count_drop(HB_DROP_NO_SERVICE);
	}
	if (capture_wants(service, segment.tuple.source, ipv6, false) ||
	    (config.rekeying && !(service & HB_LISTED_NAT)))
		return pipeline_run(ctx, tags, service);
	if (unlikely(service & HB_LISTED_EXTRAS)) {
		if (unlikely(service & HB_LISTED_FILTERED)) {
			const enum hb_drop drop =
				filter_judge_client(service, segment.tuple.source, ipv6);

			if (drop != HB_DROP_NONE)
				return fastpath_refuse(ctx, tags, service, drop);
			service &= ~HB_LISTED_FILTERED;
		}
		if (segment_needs_persisting(&segment, service))
			return pipeline_run(ctx, tags, service);
		if (service & HB_LISTED_EXTRAS & ~HB_LISTED_PERSIST)
			return fastpath_extras(ctx, tags, service, &segment, extent);
	}
	return fastpath_schedule(ctx, tags, service, &segment, extent);
}

static __always_inline int fastpath_ip(struct xdp_md *ctx, __u64 tags, void *ip, const void *end,
				       bool ipv6)
{
	__u64 vip_hash;

	if (unlikely(ip + ip_header_size(ipv6) > end))
		return pipeline_run(ctx, tags, 0);
	vip_hash = hb_cache_hash(ip_destination(ip, ipv6), ipv6);
	/* A neighbour solicitation for a VIP goes to a group. */
	if (!vip_is_possible(vip_hash) && !(ipv6 && ip_protocol(ip, ipv6) == IPPROTO_ICMPV6))
		return fastpath_other(ctx, tags, ip, ipv6);
	if (likely(mac_is_usual(ctx, ip - ETH_HLEN) && ip_is_plain(ip, ipv6))) {
		if (likely(ip_protocol(ip, ipv6) == IPPROTO_TCP))
			return fastpath_transport(ctx, tags, vip_hash, ip, end, IPPROTO_TCP, ipv6);
		if (likely(ip_protocol(ip, ipv6) == IPPROTO_UDP))
			return fastpath_transport(ctx, tags, vip_hash, ip, end, IPPROTO_UDP, ipv6);
	}
	return pipeline_run(ctx, tags, 0);
}

static __always_inline int fastpath_run(struct xdp_md *ctx)
{
	struct ethhdr *eth;
	const void *end;
	__u64 tags = 0;

	sample_offer(ctx);
	eth = frame_start(ctx);
	end = frame_end(ctx);
	if (unlikely((void *)(eth + 1) > end))
		return pipeline_run(ctx, 0, 0);
	if (unlikely(frame_type(eth) != ip_ethertype(false) && vlan_is_type(frame_type(eth)))) {
		tags = vlan_strip(ctx);
		eth = frame_start(ctx);
		end = frame_end(ctx);
		if (!tags)
			return frame_is_split(ctx) ? pipeline_run(ctx, 0, 0) : XDP_PASS;
		if ((void *)(eth + 1) > end)
			return XDP_PASS;
	}
	if (likely(frame_type(eth) == ip_ethertype(false)))
		return fastpath_ip(ctx, tags, eth + 1, end, false);
	if (likely(frame_type(eth) == ip_ethertype(true)))
		return fastpath_ip(ctx, tags, eth + 1, end, true);
	return frame_type(eth) == bpf_htons(ETH_P_ARP) ? pipeline_run(ctx, tags, 0) : XDP_PASS;
}
