/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Passes a packet on to the next backend of its hop list (include/hops.h). */
#pragma once

#include "hops.h"
#include "receiver/maps.h"

static __always_inline __u32 hops_start(bool ipv6)
{
	return ETH_HLEN + ip_header_size(ipv6) + sizeof(struct udphdr) + sizeof(struct gue_header);
}

/* Whether GUE's options, of that size, are a list of hops. */
static __always_inline bool hops_read(struct __sk_buff *skb, __u32 size, bool ipv6,
				      struct hb_hops *hops)
{
	return size && !bpf_skb_load_bytes(skb, hops_start(ipv6), hops, sizeof(*hops)) &&
	       hops->type == bpf_htons(ipv6 ? HB_HOPS_IPV6 : HB_HOPS_IPV4) &&
	       size == hb_hops_size(hops->count, ipv6);
}

/* Reads the hop with that index into `hop`, whose family is set, and says if it may be used. */
__noinline int hops_try(struct __sk_buff *skb, __u32 index, struct hb_addr *hop,
			const struct hb_addr *self)
{
	if (!hop || !self ||
	    (hop->family == HB_IPV6
		     ? bpf_skb_load_bytes(skb, hops_start(true) + hb_hops_size(index, true),
					  hop->word, 16)
		     : bpf_skb_load_bytes(skb, hops_start(false) + hb_hops_size(index, false),
					  hop->word, 4)))
		return false;
	if (address_equal(hop->word, self->word, true))
		return false;
	if (address_is_trusted(hop))
		return true;
	counter_add(sighting_note(RX_UNTRUSTED_HOP, hop));
	return false;
}

/* `ipv6` is a constant. The packet goes on from this host's address, with no UDP checksum. */
static __always_inline long hops_readdress(struct __sk_buff *skb, const struct hb_addr *hop,
					   __u8 next, bool ipv6)
{
	const __u32 size = ip_header_size(ipv6) + sizeof(struct udphdr) +
			   sizeof(struct gue_header) + sizeof(struct hb_hops);
	__u32 words[(sizeof(struct ipv6hdr) + 16) / 4];
	struct udphdr *udp = (void *)words + ip_header_size(ipv6);
	struct iphdr *ip = (void *)words;

	if (bpf_skb_load_bytes(skb, ETH_HLEN, words, size))
		return -1;
	__builtin_memcpy(ip_source(words, ipv6), ip_destination(words, ipv6), ipv6 ? 16 : 4);
	__builtin_memcpy(ip_destination(words, ipv6), hop->word, ipv6 ? 16 : 4);
	udp->check = 0;
	((struct hb_hops *)((void *)words + size))[-1].next = next;
	if (!ipv6) {
		ip->check = 0;
		ip->check = checksum_finish(checksum_sum(ip, sizeof(*ip)));
	}
	return bpf_skb_store_bytes(skb, ETH_HLEN, words, size, BPF_F_RECOMPUTE_CSUM);
}

/*
 * Readdresses the packet to its next trusted hop other than `self`. The index only rises, and stops
 * at HB_HOPS_MAX whatever the packet claims, so no packet loops. Returns the outcome's counter, or
 * 0 if no hop is left.
 */
__noinline int hops_pass_on(struct __sk_buff *skb, __u32 next, __u32 count,
			    const struct hb_addr *self)
{
	struct hb_addr hop = { .family = self ? self->family : 0 };
	bool ipv6 = hop.family == HB_IPV6;

#pragma unroll
	for (__u32 index = 0; index < HB_HOPS_MAX; index++) {
		if (index < next || index >= count || !hops_try(skb, index, &hop, self))
			continue;
		next = index + 1;
		goto found;
	}
	return 0;
found:
	return (ipv6 ? hops_readdress(skb, &hop, next, true)
		     : hops_readdress(skb, &hop, next, false))
		       ? RX_FAILED
		       : RX_PASSED_ON;
}
