/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Turns a TCP segment into the reset that a closed port answers it with (RFC 9293, 3.10.7.1). */
#pragma once

#include "balancer/icmp_reply.h"
#include "balancer/transport.h"

/* Without its checksum. `data` is the size of the segment's. */
static __always_inline struct tcphdr reset_for(const struct tcphdr *segment, __u32 data)
{
	struct tcphdr reset = { .source = segment->dest,
				.dest = segment->source,
				.doff = sizeof(reset) / 4,
				.rst = true };

	if (segment->ack) {
		reset.seq = segment->ack_seq;
	} else {
		reset.ack = true;
		reset.ack_seq =
			bpf_htonl(bpf_ntohl(segment->seq) + data + segment->syn + segment->fin);
	}
	return reset;
}

/*
 * `header_size` is that of all IP headers. Returns whether the frame is now a reset. That is never
 * longer than the segment, so it needs neither headroom nor a limit on its rate.
 */
static __always_inline bool reply_with_reset(struct xdp_md *ctx, __u32 header_size, bool ipv6)
{
	const __u32 headers = ETH_HLEN + ip_header_size(ipv6);
	struct ethhdr *eth = frame_holding(ctx, headers);
	struct tcphdr tcp;
	__s64 data;

	if (!eth || !reply_is_allowed(eth, ipv6) ||
	    bpf_xdp_load_bytes(ctx, ETH_HLEN + header_size, &tcp, sizeof(tcp)))
		return false;
	data = tcp_data_size((const __u8 *)&tcp, ip_length(eth + 1, ipv6) - header_size);
	if (tcp.rst || tcp.doff < sizeof(tcp) / 4 || data < 0)
		return false;
	tcp = reset_for(&tcp, data);
	reply_address(eth, eth, IPPROTO_TCP, sizeof(tcp), ipv6);
	tcp.check = checksum_finish(checksum_sum(ip_source(eth + 1, ipv6), ipv6 ? 32 : 8) +
				    bpf_htons(IPPROTO_TCP) + bpf_htons(sizeof(tcp)) +
				    checksum_sum(&tcp, sizeof(tcp)));
	return !bpf_xdp_store_bytes(ctx, headers, &tcp, sizeof(tcp)) &&
	       !frame_resize(ctx, headers + sizeof(tcp));
}
