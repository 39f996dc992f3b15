/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Wraps a packet in GUE with the hops of its slot (include/hops.h). */
#pragma once

#include "balancer/frame.h"
#include "balancer/maps.h"
#include "lib/tunnel.h"

/* The table may be newer than the one that chose the slot. Its hops serve as well. */
static __always_inline const struct hb_hop_list *hop_list_find(__u32 service, __u32 slot)
{
	void *map = array_at(&hb_sized_tables, service);
	const struct hb_service *head = map ? array_at(map, 0) : NULL;
	const struct hb_hop_list *hop_lists;
	__u32 offset;

	if (!head)
		return NULL;
	offset = sizeof(*head) + hb_hop_list_index(head->size, slot) * sizeof(__u16);
	hop_lists = array_at(map, offset / HB_CHUNK_SIZE);
	return hop_lists ? &hop_lists[offset % HB_CHUNK_SIZE / sizeof(*hop_lists)] : NULL;
}

/* Where to begin when no backend takes new flows, but some may still have old ones. */
__noinline int hop_list_first_hop(__u32 service, __u32 slot)
{
	const struct hb_hop_list *hop_list = hop_list_find(service, slot);

	return hop_list ? hop_list->backends[1] : 0;
}

/* Writes one address at `offset` in the frame. */
static __always_inline void hop_list_write_hop(struct xdp_md *ctx, __u32 offset, __u32 id,
					       bool ipv6)
{
	const struct hb_backend_info *hop = array_at(&hb_backend_info, id);
	void *at = frame_start(ctx) + (offset & 0xff);

	/* The inner packet follows, so there is always that much. */
	if (!hop || at + sizeof(hop->key.address.word) > frame_end(ctx))
		return;
	header_copy(at, hop->key.address.word, ipv6 ? 16 : 4);
}

/* `ipv6`, the outer family, is a constant. The backend that it goes to first, `id`, is left out of
 * the hops. */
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
	for (int i = 0; i < HB_HOP_LIST_SIZE && count < HB_HOPS_MAX; i++)
		count += hop_list->backends[i] && hop_list->backends[i] != id;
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
	for (__u32 i = 0, done = 0; i < HB_HOP_LIST_SIZE && done < count; i++)
		if (hop_list->backends[i] && hop_list->backends[i] != id)
			hop_list_write_hop(ctx, start + hb_hops_size(done++, ipv6),
					   hop_list->backends[i], ipv6);
	return HB_DROP_NONE;
}
