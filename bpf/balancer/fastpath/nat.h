/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The fast path's NAT: plain packets of established sessions. Each function gives the XDP
 * action, or FASTPATH_DECLINED with the frame unchanged.
 */
#pragma once

#include "balancer/capture.h"
#include "balancer/fastpath/hops.h"
#include "balancer/fastpath/nat_rewrite.h"
#include "balancer/nat/sessions.h"

/* Nearly all entries are within so many lines of their home. */
#define EXPRESS_LINES 2

/* Whether the fast path may send it by a device with that MTU. */
static __always_inline bool express_takes(struct xdp_md *ctx, const struct ethhdr *eth,
					  const struct segment *segment, __u32 mtu)
{
	const bool ipv6 = segment->tuple.ipv6;
	const __u8 ttl = ipv6 ? ((const struct ipv6hdr *)(eth + 1))->hop_limit
			      : ((const struct iphdr *)(eth + 1))->ttl;

	return likely(transport_is_plain(segment->tuple.protocol, segment->header) && ttl > 1 &&
		      segment->length <= mtu &&
		      (__u64)(frame_end(ctx) - frame_start(ctx)) <= ETH_HLEN + mtu);
}

/* Whether the session is established, and such a packet is its reply and needs nothing special. */
static __always_inline bool express_is_reply(const struct hb_session *session, __u64 word,
					     const struct hb_tuple *tuple)
{
	const __u32 flags = HB_SESSION_UDP | HB_SESSION_ANSWERED | HB_SESSION_ESTABLISHED |
			    HB_SESSION_RESET | HB_SESSION_PROXY_DUE | HB_SESSION_FOREIGN;
	const __u32 traits = tuple->ipv6 ? HB_SESSION_BACKEND_IPV6 : 0;

	return (word & flags) == (HB_SESSION_ANSWERED | HB_SESSION_ESTABLISHED |
				  (tuple->protocol == IPPROTO_UDP ? HB_SESSION_UDP : 0)) &&
	       (session->traits & ~(HB_SESSION_PROXY_V2 | HB_SESSION_CLIENT_IPV6)) == traits &&
	       !session->tags &&
	       address_equal(backend_address(hb_session_backend(word))->word, tuple->source,
			     tuple->ipv6) &&
	       address_equal(hb_session_source(session, &globals.nat), tuple->destination,
			     tuple->ipv6);
}

/* The first session that has the reply's ports, or null. */
static __always_inline struct hb_session *express_find_session(const struct hb_tuple *reply)
{
	const __u32 home = hb_hash_reduce(hb_hash_tuple(&config.secret, reply), config.nat.slots);

	for (int step = 0; step < HB_SESSION_REACH; step++) {
		struct hb_session *session = array_at(&hb_sessions, home + step);

		if (unlikely(!session) ||
		    likely(session->inner_ports == hb_ports_swap(reply->ports)))
			return session;
	}
	return NULL;
}

static __always_inline void express_refresh(struct hb_session *session, __u64 word)
{
	const __u32 now = nat_now();

	if (unlikely(hb_session_age(word, now) >= HB_NAT_SECOND))
		__sync_bool_compare_and_swap(&session->word, word, (__u64)now << 32 | (__u32)word);
}

/* The entry with that hash, or null. */
static __always_inline struct hb_request *express_find_request(__u64 hash)
{
	const __u32 home = hb_hash_reduce(hash, config.nat.lines);

	for (int step = 0; step < EXPRESS_LINES; step++) {
		struct hb_request_line *line = array_at(&hb_requests, home + step);

		for (int i = 0; likely(line) && i < HB_LINE_REQUESTS; i++)
			if (READ_ONCE(line->requests[i].hash) == hash)
				return &line->requests[i];
	}
	return NULL;
}

/* Whether replies already go back the way that this request, which has no tags, has come. */
static __always_inline bool express_knows_way(const struct xdp_md *ctx, const struct ethhdr *eth,
					      const struct hb_session *session)
{
	const __u16 *came = (const __u16 *)eth;
	const __u16 *back = (const __u16 *)session->macs;
	__u32 differs = session->ifindex ^ ctx->ingress_ifindex;

	for (int i = 0; i < ETH_ALEN; i++)
		differs |= came[i] ^ back[(i + ETH_ALEN / 2) % ETH_ALEN];
	return !differs;
}

/*
 * For a request whose entry's stamp is out of date: refreshes its session, and returns whether that
 * is all that the pipeline would do. `value` is the entry's; `protocol` and `ipv6` are constants.
 */
static __always_inline bool express_revisit(struct xdp_md *ctx, __u64 value, __u32 protocol,
					    bool ipv6)
{
	struct ethhdr *eth = frame_holding(ctx, ETH_HLEN + ip_header_size(ipv6) + sizeof(__u32));
	const __u8 source = hb_request_source(value);
	struct hb_session *session;
	struct hb_tuple request;
	struct hb_tuple reply;
	__u64 word;

	if (unlikely(!eth))
		return false;
	request = segment_read(eth + 1, protocol, ipv6).tuple;
	reply = (struct hb_tuple){ backend_address(hb_request_backend(value))->word,
				   source ? globals.nat.sources[source].address.word
					  : request.source,
				   hb_ports_swap(value >> 32), protocol, ipv6 };
	session = express_find_session(&reply);
	if (unlikely(!session))
		return false;
	word = READ_ONCE(session->word);
	if (unlikely(!express_is_reply(session, word, &reply) || session->ports != request.ports ||
		     !address_equal(session->client, request.source, ipv6) ||
		     !address_equal(session->vip, request.destination, ipv6) ||
		     !express_knows_way(ctx, eth, session)))
		return false;
	express_refresh(session, word);
	return true;
}

__noinline int express_revisit_session(struct xdp_md *ctx, __u64 value, __u32 protocol, int ipv6)
{
	if (!nat_is_on())
		return false;
	return ipv6 ? express_revisit(ctx, value, protocol, true)
		    : express_revisit(ctx, value, protocol, false);
}

/* `tags` have been taken off the frame. */
static __always_inline int express_request(struct xdp_md *ctx, __u64 tags, __u32 service,
					   __u32 protocol, bool ipv6)
{
	const __u32 size = ETH_HLEN + ip_header_size(ipv6) + transport_header_size(protocol);
	const bool udp = protocol == IPPROTO_UDP;
	struct ethhdr *eth = frame_holding(ctx, size);
	struct hb_request *request;
	const struct hb_path *path;
	struct segment segment;
	bool keeps_family;
	__u32 backend;
	__u32 stamp;
	__u64 value;
	__u64 hash;
	__u32 word;
	__u8 source;

	if (unlikely(!eth))
		return FASTPATH_DECLINED;
	segment = segment_read(eth + 1, protocol, ipv6);
	hash = segment_hash(&config.secret, &segment) | 1;
	request = express_find_request(hash);
	if (unlikely(!request))
		return FASTPATH_DECLINED;
	value = READ_ONCE(request->value);
	backend = hb_request_backend(value);
	word = READ_ONCE(backend_get(backend)->word);
	path = path_get(backend, word);
	/* The entry may have been given to another flow since its hash was read. */
	if (unlikely(READ_ONCE(request->hash) != hash ||
		     !hb_backend_keeps(word, service & HB_LISTED_ID, udp) || !path->nat_express ||
		     !express_takes(ctx, eth, &segment, path->mtu)))
		return FASTPATH_DECLINED;
	keeps_family = path->nat_express == (ipv6 ? HB_IPV6 : HB_IPV4);
	stamp = request_stamp(ctx, eth, tags, hash, backend_get(backend)->idle[udp]);
	if (unlikely((value & HB_REQUEST_STAMP) != stamp)) {
		if (tags || !keeps_family || !(value & HB_REQUEST_STAMP) ||
		    !express_revisit_session(ctx, value, protocol, ipv6) ||
		    !(eth = frame_holding(ctx, size)))
			return FASTPATH_DECLINED;
		__sync_bool_compare_and_swap(&request->value, value,
					     (value & ~(__u64)HB_REQUEST_STAMP) | stamp);
	}
	source = hb_request_source(value);
	if (unlikely(!keeps_family)) {
		if (!express_change_family(
			    ctx, globals.nat.sources[source].address.word, path->nat.backend,
			    path->macs, family_change_pack(value >> 32, path->mtu, protocol), ipv6))
			return FASTPATH_DECLINED;
	} else if (likely(source)) {
		express_translate(eth, path->macs,
				  (struct hb_tuple){ globals.nat.sources[source].address.word,
						     path->nat.backend, value >> 32, protocol,
						     ipv6 });
	} else {
		express_translate(eth, path->macs,
				  (struct hb_tuple){ ip_source(eth + 1, ipv6), path->nat.backend,
						     value >> 32, protocol, ipv6 });
	}
	count_packet(&hb_traffic, backend, segment.length);
	return path_action(ctx, path);
}

static __always_inline int express_reply(struct xdp_md *ctx, __u32 protocol, bool ipv6)
{
	const __u32 size = ip_header_size(ipv6) + transport_header_size(protocol);
	struct ethhdr *eth = frame_holding(ctx, ETH_HLEN + size);
	struct hb_session *session;
	struct segment segment;
	__u64 word;

	if (unlikely(!eth))
		return FASTPATH_DECLINED;
	segment = segment_read(eth + 1, protocol, ipv6);
	if (unlikely(segment.length < size || !frame_has_packet(ctx, segment.length) ||
		     !express_takes(ctx, eth, &segment, globals.nat.client_mtu)))
		return FASTPATH_DECLINED;
	session = express_find_session(&segment.tuple);
	if (unlikely(!session))
		return FASTPATH_DECLINED;
	word = READ_ONCE(session->word);
	if (unlikely(!express_is_reply(session, word, &segment.tuple)))
		return FASTPATH_DECLINED;
	if (protocol == IPPROTO_TCP && likely(segment.header[TCP_FLAGS_OFFSET] & TCP_ACK))
		session->client_seq = bpf_ntohl(((const struct tcphdr *)segment.header)->ack_seq);
	express_refresh(session, word);
	if (likely(!!(session->traits & HB_SESSION_CLIENT_IPV6) == ipv6))
		express_translate(eth, session->macs,
				  (struct hb_tuple){ session->vip, session->client,
						     hb_ports_swap(session->ports), protocol,
						     ipv6 });
	else if (!express_change_family(ctx, session->vip, session->client, session->macs,
					family_change_pack(hb_ports_swap(session->ports),
							   globals.nat.client_mtu, protocol),
					ipv6))
		return FASTPATH_DECLINED;
	count_packet(&hb_replies, hb_session_backend(word), segment.length);
	return likely(session->ifindex == ctx->ingress_ifindex) ? XDP_TX
								: bpf_redirect(session->ifindex, 0);
}

/* Here only `ipv6` is a constant. */
static __always_inline int express_request_any(struct xdp_md *ctx, __u64 tags, __u32 service,
					       __u32 protocol, bool ipv6)
{
	if (!nat_is_on())
		return FASTPATH_DECLINED;
	return likely(protocol == IPPROTO_TCP)
		       ? express_request(ctx, tags, service, IPPROTO_TCP, ipv6)
		       : express_request(ctx, tags, service, IPPROTO_UDP, ipv6);
}

static __always_inline int express_reply_any(struct xdp_md *ctx, __u32 protocol, bool ipv6)
{
	if (!nat_is_on() || capture_is_on())
		return FASTPATH_DECLINED;
	return likely(protocol == IPPROTO_TCP) ? express_reply(ctx, IPPROTO_TCP, ipv6)
					       : express_reply(ctx, IPPROTO_UDP, ipv6);
}

/*
 * These are global, so that they take no registers from other services' packets. Each family has
 * its own, whose frame is smaller than a shared one's.
 */
__noinline int express_request_ipv4(struct xdp_md *ctx, __u64 tags, __u32 service, __u32 protocol)
{
	return express_request_any(ctx, tags, service, protocol, false);
}

__noinline int express_request_ipv6(struct xdp_md *ctx, __u64 tags, __u32 service, __u32 protocol)
{
	return express_request_any(ctx, tags, service, protocol, true);
}

__noinline int express_reply_ipv4(struct xdp_md *ctx, __u32 protocol)
{
	return express_reply_any(ctx, protocol, false);
}

__noinline int express_reply_ipv6(struct xdp_md *ctx, __u32 protocol)
{
	return express_reply_any(ctx, protocol, true);
}
