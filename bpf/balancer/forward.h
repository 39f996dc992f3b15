/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Sends a packet to a backend: wraps it in a tunnel, or only readdresses its frame. */
#pragma once

#include "balancer/hop_list.h"
#include "balancer/vlan.h"

static __always_inline int send_l2(struct xdp_md *ctx, const struct hb_path *path, bool ipv6)
{
	struct ethhdr *eth = frame_holding(ctx, ETH_HLEN + ip_header_size(ipv6));

	if (!eth)
		return DROP(MALFORMED);
	if (ipv6) {
		struct ipv6hdr *ip = (void *)(eth + 1);

		if (unlikely(ip->hop_limit <= 1))
			return DROP(TTL_EXCEEDED);
		ip->hop_limit--;
	} else {
		struct iphdr *ip = (void *)(eth + 1);

		if (unlikely(ip->ttl <= 1))
			return DROP(TTL_EXCEEDED);
		checksum_replace(&ip->check, bpf_htons(0x100), 0);
		ip->ttl--;
	}
	header_copy(eth, path->header, 2 * ETH_ALEN);
	return VERDICT_NONE;
}

/* `ipv6`, the outer family, is a constant. With `forward` another, the code is a straight line. */
static __always_inline int send_tunnel(struct xdp_md *ctx, const struct hb_path *path,
				       const struct datagram *inner, enum hb_forward forward,
				       bool ipv6)
{
	const __u32 size = hb_tunnel_size(forward, ipv6);
	void *frame;

	if (unlikely(bpf_xdp_adjust_head(ctx, -size)))
		return DROP(NO_HEADROOM);
	frame = frame_holding(ctx, tunnel_reach(ipv6));
	if (!frame)
		return DROP(MALFORMED);
	tunnel_write(frame, path, inner, ip_class(frame + ETH_HLEN + size, inner->ipv6), forward,
		     ipv6);
	return VERDICT_NONE;
}

static __always_inline void send_count(__u32 id, __u32 length)
{
	struct hb_traffic *traffic = array_at(&hb_traffic, id);

	if (likely(traffic)) {
		traffic->packets++;
		traffic->bytes += length;
	}
}

static __always_inline int send_out(struct xdp_md *ctx, __u32 ifindex)
{
	struct hb_replay *replay;

	if (likely(ifindex == ctx->ingress_ifindex))
		return XDP_TX;
	replay = frame_replay(ctx);
	if (likely(!replay))
		return bpf_redirect(ifindex, 0);
	replay->egress = ifindex;
	return XDP_TX;
}

/*
 * The backend that is this host, if another backend of the service has sent the frame. That host
 * balances too, and has chosen this one; choosing again could send the frame back.
 */
static __always_inline __u32 send_find_local(struct xdp_md *ctx, __u32 service)
{
	const struct hb_directory *service_map = service_map_get();
	const struct ethhdr *eth = frame_holding(ctx, ETH_HLEN);

	return service_map && eth ? hb_port_find(service_map, config.service_map_mask,
						 hb_peer_key(service, eth->h_source))
				  : 0;
}

/* Puts the frame on the way to its next hop: a flow's own, if the route has several. */
__noinline int send_by_link(struct xdp_md *ctx, __u32 ifindex, __u32 tags, __u32 ecmp_group_id,
			    __u32 entropy)
{
	const struct hb_ecmp_group *ecmp_group =
		ecmp_group_id ? array_at(&hb_forks, ecmp_group_id) : NULL;
	void *frame = frame_holding(ctx, ETH_HLEN);
	struct hb_replay *replay;

	if (ecmp_group && frame) {
		const struct hb_nexthop *nexthop =
			&ecmp_group
				 ->nexthops[ecmp_group->choices[entropy >> 24] % HB_ECMP_NEXTHOPS];

		header_copy(frame, nexthop->macs, sizeof(nexthop->macs));
		ifindex = nexthop->ifindex;
		tags = nexthop->tags;
	}
	replay = frame_replay(ctx);
	/* A packet socket takes no room for tags into account, so the VLAN's device adds them. */
	if (replay)
		replay->tags = tags;
	else if (tags && vlan_push(ctx, vlan_expand(tags), tags >> 16 ? 2 : 1))
		return DROP(NO_HEADROOM);
	return send_out(ctx, ifindex);
}

static __always_inline int send_wrap(struct xdp_md *ctx, const struct hb_path *path,
				     const struct datagram *inner)
{
	if (path->forward == HB_FORWARD_L2)
		return send_l2(ctx, path, inner->ipv6);
	return path->flags & HB_PATH_IPV6 ? send_tunnel(ctx, path, inner, path->forward, true)
					  : send_tunnel(ctx, path, inner, path->forward, false);
}

/* For any path. The packet fits. `word` is the backend's, or from hop_list_request(). */
__noinline int send_generally(struct xdp_md *ctx, __u32 id, __u64 word, __u32 length, __u32 entropy)
{
	const struct ethhdr *eth = frame_holding(ctx, ETH_HLEN);
	struct datagram inner = { .length = length, .entropy = entropy };
	const struct hb_backend *backend;
	const struct hb_path *path;
	int verdict = VERDICT_UNUSUAL;
	__u32 local;

	if (!eth)
		return DROP(MALFORMED);
	inner.ipv6 = frame_type(eth) == ip_ethertype(true);
	backend = array_at(&hb_members, id);
	if (!backend)
		return DROP(NO_ROUTE);
	path = &backend->path[word & HB_BACKEND_PATH];
	local = path->flags & HB_PATH_PEERS
			? send_find_local(ctx, (__u32)word >> HB_BACKEND_SERVICE_SHIFT)
			: 0;
	if (local || path->forward == HB_FORWARD_LOCAL) {
		send_count(local ?: id, length);
		return XDP_PASS;
	}
	if (word >> 32 && path->flags & HB_PATH_HOPS)
		verdict = hop_list_wrap(ctx, id, word, &inner);
	if (verdict == VERDICT_UNUSUAL)
		verdict = send_wrap(ctx, path, &inner);
	if (verdict == VERDICT_NONE)
		verdict = path->tags || path->ecmp_group
				  ? send_by_link(ctx, path->ifindex, path->tags, path->ecmp_group,
						 entropy)
				  : send_out(ctx, path->ifindex);
	if (verdict < VERDICT_DROP_BASE)
		send_count(id, length);
	return verdict;
}

/* For a frame that may be longer than the path allows; its packet, without a trailer, may fit. */
__noinline int send_check_size(struct xdp_md *ctx, __u32 length, __u32 mtu, __u32 flags, int ipv6)
{
	if (!mtu)
		return DROP(NO_ROUTE);
	/* No IPv6 sender goes lower, so a forged ICMP error could otherwise cut them all off. */
	if (ipv6 && flags & HB_PATH_LEARNT_MTU && mtu < IPV6_MIN_MTU)
		mtu = IPV6_MIN_MTU;
	if (length > mtu)
		return VERDICT_OVERSIZE + mtu;
	return frame_resize(ctx, ETH_HLEN + length) ? DROP(TOO_BIG) : VERDICT_NONE;
}

/* `extent` is the packet's length with any trailer. */
static __always_inline int send_fit(struct xdp_md *ctx, const struct hb_path *path,
				    const struct datagram *inner, __u32 extent)
{
	return likely(extent <= path->mtu)
		       ? VERDICT_NONE
		       : send_check_size(ctx, inner->length, path->mtu, path->flags, inner->ipv6);
}

static __always_inline int send_to_backend(struct xdp_md *ctx, __u32 id,
					   const struct hb_backend *backend, __u32 word,
					   const struct datagram *inner, __u32 extent)
{
	const struct hb_path *path = &backend->path[word & HB_BACKEND_PATH];
	int verdict;
	bool ipv6;

	/* Or the compiler works its address out again for each field. */
	opaque(path);
	verdict = send_fit(ctx, path, inner, extent);
	if (unlikely(verdict != VERDICT_NONE))
		return verdict;
	ipv6 = path->flags & HB_PATH_IPV6;
	if (path->express == HB_FORWARD_IPIP)
		verdict = ipv6 ? send_tunnel(ctx, path, inner, HB_FORWARD_IPIP, true)
			       : send_tunnel(ctx, path, inner, HB_FORWARD_IPIP, false);
	else if (path->express == HB_FORWARD_GUE)
		verdict = ipv6 ? send_tunnel(ctx, path, inner, HB_FORWARD_GUE, true)
			       : send_tunnel(ctx, path, inner, HB_FORWARD_GUE, false);
	else if (path->express == HB_FORWARD_L2)
		verdict = send_l2(ctx, path, inner->ipv6);
	else
		return send_generally(ctx, id, word, inner->length, inner->entropy);
	if (unlikely(verdict != VERDICT_NONE))
		return verdict;
	send_count(id, inner->length);
	return send_out(ctx, path->ifindex);
}
