/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Reads the start of a frame's IP or ARP packet from any buffer, through up to two VLAN tags. */
#pragma once

#include "balancer/arp_nd.h"

struct network_start {
	__u64 first; /* eight bytes of the frame */
	union ip_header header;
	__u32 offset;
	__u32 length; /* that it claims */
	__be16 type;
};

__noinline int network_read(struct xdp_md *ctx, struct network_start *net)
{
	if (!net || bpf_xdp_load_bytes(ctx, 0, &net->first, sizeof(net->first)))
		return false;
	for (int tags = 0; tags <= 2; tags++) {
		net->offset = ETH_HLEN + tags * VLAN_HLEN;
		if (bpf_xdp_load_bytes(ctx, net->offset - 2, &net->type, 2))
			return false;
		if (!vlan_is_type(net->type))
			break;
	}
	net->length = sizeof(struct arp_frame) - ETH_HLEN;
	if (net->type == ip_ethertype(true)) {
		if (bpf_xdp_load_bytes(ctx, net->offset, &net->header, sizeof(net->header.v6)))
			return false;
		net->length = ip_length(&net->header, true);
	} else if (net->type == ip_ethertype(false)) {
		if (bpf_xdp_load_bytes(ctx, net->offset, &net->header, sizeof(net->header.v4)))
			return false;
		net->length = ip_length(&net->header, false);
	}
	return net->type == ip_ethertype(true) || net->type == ip_ethertype(false) ||
	       net->type == bpf_htons(ETH_P_ARP);
}
