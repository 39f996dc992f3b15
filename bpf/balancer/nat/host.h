/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Tells the host's own traffic from a service's, where the VIP is an address of the host. */
#pragma once

#include "balancer/nat/nat_ctx.h"
#include "balancer/service_lookup.h"

/* Parsing has not asked, if the fast path found the service. */
__noinline int vip_is_local(const struct nat_flow *flow)
{
	struct hb_vip_match match;

	return flow && nat_is_on() && vip_lookup(&match, flow->destination, flow->ipv6) &&
	       match.vip->local;
}

/* Whether it answers a socket that the host has given a port of the service, as for a DNS query. */
__noinline int datagram_is_hosts(struct xdp_md *ctx, struct nat_ctx *nat)
{
	struct bpf_sock_tuple *tuple;
	const struct nat_flow *flow;
	struct bpf_sock *socket;
	__u32 port;

	if (!nat || !nat_is_on())
		return false;
	flow = &nat->flow;
	port = bpf_ntohs(flow->ports >> 16);
	if (port < globals.nat.first_local_port || port > globals.nat.last_local_port ||
	    !vip_is_local(flow))
		return false;
	tuple = (void *)nat->scratch;
	if (flow->ipv6) {
		header_copy(&tuple->ipv6, flow, sizeof(tuple->ipv6));
		socket = bpf_sk_lookup_udp(ctx, tuple, sizeof(tuple->ipv6), BPF_F_CURRENT_NETNS, 0);
	} else {
		tuple->ipv4 = (typeof(tuple->ipv4)){ flow->source[0], flow->destination[0],
						     flow->ports, flow->ports >> 16 };
		socket = bpf_sk_lookup_udp(ctx, tuple, sizeof(tuple->ipv4), BPF_F_CURRENT_NETNS, 0);
	}
	if (!socket)
		return false;
	bpf_sk_release(socket);
	return true;
}
