/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The checksums that NAT works on. */
#pragma once

#include "balancer/frame_sum.h"
#include "balancer/nat/nat_ctx.h"

/* Of the pseudo-header's addresses, and the transport header as it now stands in `nat`. */
__noinline int nat_sum(const struct nat_ctx *nat, const struct ip_packet *ip)
{
	if (!nat || !ip)
		return 0;
	return checksum_sum(ip->source.word, sizeof(ip->source.word)) +
	       checksum_sum(ip->destination.word, sizeof(ip->destination.word)) +
	       checksum_sum(&nat->transport, sizeof(nat->transport));
}

/* What the checksum of the IPv4 header in `nat->header`, with its options, is off by. */
static __always_inline __u32 header_damage(struct xdp_md *ctx, const struct nat_ctx *nat)
{
	const struct iphdr *v4 = &nat->header.v4;

	return checksum_finish(
		frame_sum_block(ctx, ETH_HLEN + sizeof(*v4), v4->ihl * 4 - sizeof(*v4)) +
		checksum_sum(v4, sizeof(*v4)));
}

/* The pseudo-header's length, which only PROXY protocol changes. */
static __always_inline __u32 nat_length_sum(const struct packet_ctx *pkt)
{
	return bpf_htons(nat_payload_size(pkt));
}

/* Gives the transport header those ports, and the checksum that goes with `nat->out`. */
static __always_inline void transport_translate(struct nat_ctx *nat, __u32 ports, __u32 length_sum)
{
	const bool udp = !nat_is_tcp(nat);
	__sum16 *check = udp ? &nat->transport.udp.check : &nat->transport.tcp.check;

	nat->transport.ports = ports;
	/* A datagram may have none. */
	if (udp && !*check)
		return;
	*check = 0;
	*check = checksum_finish(nat_sum(nat, &nat->out) + length_sum + checksum_finish(nat->sum));
	if (udp && !*check)
		*check = 0xffff;
}
