/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Wraps a packet in GUE with the hops of its slot (include/hops.h). */
#pragma once

#include "balancer/forward.h"
#include "balancer/maps.h"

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

/* Of the HB_HOPS_MAX that follow a slot's own backend. A service mostly has one count. */
static __always_inline __u32 hop_list_count(const __u16 *hops)
{
#pragma unroll
	for (__u32 count = HB_HOPS_MAX; count; count--)
		if (likely(hops[count - 1]))
			return count;
	return 0;
}

/* Writes the addresses of the first `count` backends. */
static __always_inline void hop_list_write(void *to, const void *end, const __u16 *hops,
					   __u32 count, bool ipv6)
{
	const struct hb_backend_info *backends = globals.backend_info;
	const __u32 size = ipv6 ? 16 : 4;

	opaque(backends);
	/* The packet follows, and with its headers it is longer than all IPv4 hops. */
	if (unlikely(!ipv6 && to + HB_HOPS_MAX * size > end))
		return;
#pragma unroll
	for (__u32 i = 0; i < HB_HOPS_MAX; i++, to += size) {
		/* The verifier must see the bounds on the very register that is written through. */
		if (ipv6)
			opaque(to);
		if (unlikely(i >= count || (ipv6 && to + size > end)))
			return;
		header_copy(to, backends[backend_index(READ_ONCE(hops[i]))].key.address.word, size);
	}
}

/* The most hops, up to `count`, for which there is headroom beside `spare` bytes. */
__noinline int hop_list_fit(struct xdp_md *ctx, __u32 count, __u32 spare, int ipv6)
{
	for (int cut = 0; cut < HB_HOPS_MAX && count; cut++, count--) {
		int size = hb_tunnel_size(HB_FORWARD_GUE, ipv6) + hb_hops_size(count, ipv6) + spare;

		if (!bpf_xdp_adjust_head(ctx, -size)) {
			bpf_xdp_adjust_head(ctx, size);
			break;
		}
	}
	return count;
}

/* `ipv6`, the outer family, is a constant. */
static __always_inline enum hb_drop hop_list_wrap(struct xdp_md *ctx, const __u16 *hops,
						  __u32 count, const struct hb_path *path,
						  struct datagram inner, bool ipv6)
{
	const __u32 start = ETH_HLEN + hb_tunnel_size(HB_FORWARD_GUE, ipv6);
	void *frame = frame_holding(ctx, ETH_HLEN + 2);
	struct gue_header *gue;
	__u32 size;
	__u8 class;

	if (!frame)
		return HB_DROP_MALFORMED;
	class = ip_class(frame + ETH_HLEN, inner.ipv6);
	opaque(count);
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
	hop_list_write(frame + start + sizeof(struct hb_hops), frame_end(ctx), hops, count, ipv6);
	return HB_DROP_NONE;
}
