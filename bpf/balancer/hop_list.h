/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Wraps a packet in GUE with the hops of its slot (include/hops.h). */
#pragma once

#include "balancer/frame.h"
#include "balancer/maps.h"
#include "lib/tunnel.h"

/* Writes the addresses of the first `count` backends of the list but `id`. */
static __always_inline void hop_list_write(void *at, const void *end,
					   const struct hb_hop_list *hop_list, __u32 id,
					   __u32 count, bool ipv6)
{
	const __u32 size = ipv6 ? 16 : 4;

#pragma unroll
	for (int i = 0; i < HB_HOP_LIST_SIZE; i++) {
		__u32 backend = hop_list->backends[i];
		const struct hb_backend_info *hop;

		if (!backend || backend == id || !count)
			continue;
		hop = array_at(&hb_backend_info, backend);
		/* The verifier must see the bounds on the very register that is written through. */
		opaque(at);
		if (!hop || at + size > end)
			return;
		header_copy(at, hop->key.address.word, size);
		at += size;
		count--;
	}
}

/* The packet goes first to `id`, which so is no hop. `ipv6`, the outer family, is a constant. */
static __always_inline enum hb_drop hop_list_wrap(struct xdp_md *ctx,
						  const struct hb_hop_list *hop_list, __u32 id,
						  const struct hb_path *path, struct datagram inner,
						  bool ipv6)
{
	const __u32 start = ETH_HLEN + hb_tunnel_size(HB_FORWARD_GUE, ipv6);
	void *frame = frame_holding(ctx, ETH_HLEN + 2);
	struct gue_header *gue;
	__u32 count = 0;
	__u32 size;
	__u8 class;

	if (!frame)
		return HB_DROP_MALFORMED;
	class = ip_class(frame + ETH_HLEN, inner.ipv6);
#pragma unroll
	for (int i = 0; i < HB_HOP_LIST_SIZE; i++)
		count += hop_list->backends[i] && hop_list->backends[i] != id;
	count = count < HB_HOPS_MAX ? count : HB_HOPS_MAX;
	size = hb_hops_size(count, ipv6);
	if (bpf_xdp_adjust_head(ctx, -(start - ETH_HLEN + size)))
		return HB_DROP_NO_HEADROOM;
	frame = frame_holding(ctx, start + sizeof(struct hb_hops));
	if (!frame)
		return HB_DROP_MALFORMED;
	inner.length += size;
	tunnel_write(frame, path, &inner, class, HB_FORWARD_GUE, ipv6);
	gue = frame + start - sizeof(*gue);
	gue->variant_and_length = size / 4;
	*(struct hb_hops *)(gue + 1) =
		(struct hb_hops){ bpf_htons(ipv6 ? HB_HOPS_IPV6 : HB_HOPS_IPV4), .count = count };
	hop_list_write(frame + start + sizeof(struct hb_hops), frame_end(ctx), hop_list, id, count,
		       ipv6);
	return HB_DROP_NONE;
}
