// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Sends health checks the way that clients' packets go. On egress a check's
 * packet is readdressed to the VIP and wrapped as the balancer wraps; on
 * ingress the answer is readdressed back.
 */
#include <linux/pkt_cls.h>

#include "lib/icmp.h"
#include "lib/skb.h"
#include "lib/tc_once.h"
#include "lib/tunnel.h"
#include "probe_map.h"

#define PROBE_MAGIC 0x48425052 /* "HBPR" */

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, struct hb_probe_key);
	__type(value, struct hb_probe);
	__uint(max_entries, HB_PROBES_MAX);
} hb_probes SEC(".maps");

/* An IP header without options, and the eight bytes after it. */
struct probe_headers {
	struct ip_packet ip;
	union {
		struct udphdr ports;
		struct icmp_header icmp;
	};
};

static __always_inline bool headers_load(const struct __sk_buff *skb, __u32 offset,
					 struct probe_headers *headers, bool ipv6)
{
	if (!skb_read_ip(skb, offset, ipv6, &headers->ip) ||
	    headers->ip.header_size != ip_header_size(ipv6) || headers->ip.offset)
		return false;
	return !bpf_skb_load_bytes(skb, offset + ip_header_size(ipv6), &headers->ports,
				   sizeof(headers->ports));
}

/* Finds the check that a packet belongs to. `inward` says that the packet is for this host. */
static __always_inline struct hb_probe *probe_find(struct probe_headers *headers, bool inward,
						   bool ipv6)
{
	struct hb_probe_key key = { .port = inward ? headers->ports.dest : headers->ports.source,
				    headers->ip.protocol,
				    ipv6 ? HB_IPV6 : HB_IPV4 };
	__be16 remote = inward ? headers->ports.source : headers->ports.dest;
	struct hb_probe *probe;

	if (key.protocol == icmp_protocol(ipv6)) {
		if (headers->icmp.type !=
		    (inward ? icmp_echo_reply(ipv6) : icmp_echo_request(ipv6)))
			return NULL;
		key.port = headers->icmp.rest;
		remote = 0;
	}
	__builtin_memcpy(key.local, inward ? headers->ip.destination.word : headers->ip.source.word,
			 ipv6 ? 16 : 4);
	probe = bpf_map_lookup_elem(&hb_probes, &key);
	return probe && probe->port == remote && bpf_ktime_get_ns() < probe->expires_ns ? probe
											: NULL;
}

static __always_inline __u32 address_offset(bool source, bool ipv6)
{
	return (__u64)(source ? ip_source(NULL, ipv6) : ip_destination(NULL, ipv6));
}

static __always_inline __u32 address_change(const __be32 *from, const __be32 *to, bool ipv6)
{
	return bpf_csum_diff((__be32 *)from, ipv6 ? 16 : 4, (__be32 *)to, ipv6 ? 16 : 4, 0);
}

static __always_inline long address_rewrite(struct __sk_buff *skb, __u8 protocol, bool source,
					    const __be32 *from, const __be32 *to, bool ipv6)
{
	__u32 transport = ETH_HLEN + ip_header_size(ipv6);
	__u32 change = address_change(from, to, ipv6);
	long failed = 0;

	if (protocol == IPPROTO_TCP)
		failed = bpf_l4_csum_replace(skb, transport + offsetof(struct tcphdr, check), 0,
					     change, BPF_F_PSEUDO_HDR);
	else if (protocol == IPPROTO_UDP)
		failed = bpf_l4_csum_replace(skb, transport + offsetof(struct udphdr, check), 0,
					     change, BPF_F_PSEUDO_HDR | BPF_F_MARK_MANGLED_0);
	else if (ipv6)
		failed =
			bpf_l4_csum_replace(skb, transport + offsetof(struct icmp_header, checksum),
					    0, change, BPF_F_PSEUDO_HDR);
	if (!ipv6)
		failed |= bpf_l3_csum_replace(skb, ETH_HLEN + offsetof(struct iphdr, check), 0,
					      change, 0);
	/*
	 * The skb may carry the NIC's sum of the whole packet. In IPv4 the new header checksum
	 * cancels the new address in that sum. IPv6 has no such checksum, so the sum is recomputed.
	 */
	return failed | bpf_skb_store_bytes(skb, ETH_HLEN + address_offset(source, ipv6), to,
					    ipv6 ? 16 : 4, ipv6 ? BPF_F_RECOMPUTE_CSUM : 0);
}

/* `ipv6`, the outer family, is a constant. */
static __always_inline long probe_wrap_in(struct __sk_buff *skb, const struct hb_path *path,
					  const struct datagram *inner, __u8 class, bool ipv6)
{
	enum hb_forward forward = path->forward;
	__u64 flags = BPF_F_ADJ_ROOM_FIXED_GSO |
		      (ipv6 ? BPF_F_ADJ_ROOM_ENCAP_L3_IPV6 : BPF_F_ADJ_ROOM_ENCAP_L3_IPV4);
	void *frame;

	if (forward != HB_FORWARD_IPIP)
		flags |= forward == HB_FORWARD_GRE ? BPF_F_ADJ_ROOM_ENCAP_L4_GRE
						   : BPF_F_ADJ_ROOM_ENCAP_L4_UDP;
	if (bpf_skb_adjust_room(skb, hb_tunnel_size(forward, ipv6), BPF_ADJ_ROOM_MAC, flags))
		return -1;
	frame = (void *)(long)READ_ONCE(skb->data);
	if (frame + tunnel_reach(ipv6) > (void *)(long)READ_ONCE(skb->data_end))
		return -1;
	tunnel_write(frame, path, inner, class, forward, ipv6);
	return 0;
}

static __always_inline long probe_wrap(struct __sk_buff *skb, const struct hb_path *path,
				       const struct datagram *inner, __u8 class)
{
	if (path->forward == HB_FORWARD_L2)
		return bpf_skb_store_bytes(skb, 0, path->macs, sizeof(path->macs), 0);
	return path->flags & HB_PATH_IPV6 ? probe_wrap_in(skb, path, inner, class, true)
					  : probe_wrap_in(skb, path, inner, class, false);
}

static __always_inline int probe_send(struct __sk_buff *skb, bool ipv6)
{
	struct datagram inner = { .length = skb->len - ETH_HLEN, .ipv6 = ipv6 };
	const struct hb_probe *probe;
	struct probe_headers headers;

	probe = headers_load(skb, ETH_HLEN, &headers, ipv6) ? probe_find(&headers, false, ipv6)
							    : NULL;
	if (!probe || !address_equal(probe->dummy_dst, headers.ip.destination.word, ipv6))
		return TC_ACT_UNSPEC;
	inner.entropy = headers.ports.source;
	if (address_rewrite(skb, headers.ip.protocol, false, probe->dummy_dst, probe->vip, ipv6) ||
	    probe_wrap(skb, &probe->path, &inner, headers.ip.class))
		return TC_ACT_SHOT;
	return probe->path.ifindex == skb->ifindex ? TC_ACT_UNSPEC
						   : bpf_redirect(probe->path.ifindex, 0);
}

/* An error, such as a closed UDP port, reaches the socket only if it quotes `dummy_dst`. */
static __always_inline const struct hb_probe *probe_receive_error(struct __sk_buff *skb, bool ipv6)
{
	const __u32 icmp = ETH_HLEN + ip_header_size(ipv6);
	const __u32 quote = icmp + sizeof(struct icmp_header);
	const struct hb_probe *probe;
	struct probe_headers quoted;

	probe = headers_load(skb, quote, &quoted, ipv6) ? probe_find(&quoted, false, ipv6) : NULL;
	if (!probe || !address_equal(probe->vip, quoted.ip.destination.word, ipv6) ||
	    !tc_is_first_visit(skb, PROBE_MAGIC))
		return NULL;
	bpf_l4_csum_replace(skb, icmp + offsetof(struct icmp_header, checksum), 0,
			    address_change(probe->vip, probe->dummy_dst, ipv6), 0);
	bpf_skb_store_bytes(skb, quote + address_offset(false, ipv6), probe->dummy_dst,
			    ipv6 ? 16 : 4, 0);
	return probe;
}

/* A client ignores an answer from another address than the VIP, so the check must not get it. */
static __always_inline int probe_receive_stray(struct hb_probe *probe, const struct ip_packet *ip)
{
	probe->stray_source = ip->source;
	return TC_ACT_SHOT;
}

static __always_inline int probe_receive(struct __sk_buff *skb, bool ipv6)
{
	const struct hb_probe *probe;
	struct probe_headers headers;

	if (!headers_load(skb, ETH_HLEN, &headers, ipv6))
		return TC_ACT_UNSPEC;
	if (headers.ip.protocol == icmp_protocol(ipv6) && icmp_is_error(headers.icmp.type, ipv6)) {
		probe = probe_receive_error(skb, ipv6);
	} else {
		struct hb_probe *answered = probe_find(&headers, true, ipv6);

		if (!answered || !tc_is_first_visit(skb, PROBE_MAGIC))
			return TC_ACT_UNSPEC;
		if (headers.ip.protocol == IPPROTO_UDP &&
		    !address_equal(answered->vip, headers.ip.source.word, ipv6))
			return probe_receive_stray(answered, &headers.ip);
		probe = answered;
	}
	if (probe && address_equal(probe->vip, headers.ip.source.word, ipv6) &&
	    address_rewrite(skb, headers.ip.protocol, true, probe->vip, probe->dummy_dst, ipv6))
		return TC_ACT_SHOT;
	return TC_ACT_UNSPEC;
}

SEC("tc")
int halbach_out(struct __sk_buff *skb)
{
	if (skb->protocol == bpf_htons(ETH_P_IP))
		return probe_send(skb, false);
	return skb->protocol == bpf_htons(ETH_P_IPV6) ? probe_send(skb, true) : TC_ACT_UNSPEC;
}

SEC("tc")
int halbach_in(struct __sk_buff *skb)
{
	if (skb->protocol == bpf_htons(ETH_P_IP))
		return probe_receive(skb, false);
	return skb->protocol == bpf_htons(ETH_P_IPV6) ? probe_receive(skb, true) : TC_ACT_UNSPEC;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
