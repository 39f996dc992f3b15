/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Wraps a packet in GUE with the hops of its slot (include/hops.h). */
#pragma once

#include "balancer/frame.h"
#include "balancer/maps.h"
#include "lib/tunnel.h"

/* Moves the backends other than `id` to the front of the list. Gives how many of them are hops. */
static __always_inline __u32 hop_list_leave_out(struct hb_hop_list *list, __u32 id)
{
	__u64 count = 0;

#pragma unroll
	for (int i = 0; i < HB_HOP_LIST_SIZE; i++) {
		__u16 backend = list->backends[i];

		list->backends[count] = backend;
		count += is_nonzero(backend) & is_nonzero(backend ^ id);
	}
	/* At most HB_HOPS_MAX, which is one less than the list holds. */
	return count - count / HB_HOP_LIST_SIZE;
}

/* Writes the addresses of the list's first `count` backends. */
static __always_inline void hop_list_write(void *to, const void *end,
					   const struct hb_hop_list *list, __u32 count, bool ipv6)
{
	const __u32 size = ipv6 ? 16 : 4;

#pragma unroll
	for (__u32 i = 0; i < HB_HOPS_MAX; i++, to += size) {
		const struct hb_backend_info *hop = array_at(&hb_backend_info, list->backends[i]);

		/* The verifier must see the bounds on the very register that is written through. */
		opaque(to);
		if (i >= count || !hop || to + size > end)
			return;
		header_copy(to, hop->key.address.word, size);
	}
}

/* The packet goes to `id`, so that is left out. `ipv6`, the outer family, is a constant. */
static __always_inline enum hb_drop hop_list_wrap(struct xdp_md *ctx, struct hb_hop_list *list,
						  __u32 id, const struct hb_path *path,
						  struct datagram inner, bool ipv6)
{
	const __u32 start = ETH_HLEN + hb_tunnel_size(HB_FORWARD_GUE, ipv6);
	void *frame = frame_holding(ctx, ETH_HLEN + 2);
	struct gue_header *gue;
	__u32 count;
	__u32 size;
	__u8 class;

	if (!frame)
		return HB_DROP_MALFORMED;
	class = ip_class(frame + ETH_HLEN, inner.ipv6);
	count = hop_list_leave_out(list, id);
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
	hop_list_write(frame + start + sizeof(struct hb_hops), frame_end(ctx), list, count, ipv6);
	return HB_DROP_NONE;
}
