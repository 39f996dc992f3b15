// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The balancer. The fast path deals with the common packet. Any other comes back from it with a
 * verdict that says what it needs, so the steps follow each other rather than nest: the verifier
 * allows a chain of calls 512 bytes of stack in all.
 */
#include "balancer/pipeline.h"

/* Whether the frame, whose type is at `type`, may be the balancer's business. */
static __always_inline bool tagged_matters(const __be16 *type, const void *end)
{
	void *ip = (void *)(type + 1);
	struct target target;

	if (ip + sizeof(struct iphdr) > end)
		return false;
	if (*type == ip_ethertype(false))
		return target_find(&target, ip_destination(ip, false), false);
	if (*type != ip_ethertype(true))
		return *type == bpf_htons(ETH_P_ARP);
	return ip + sizeof(struct ipv6hdr) <= end &&
	       (ip_protocol(ip, true) == IPPROTO_ICMPV6 ||
		target_find(&target, ip_destination(ip, true), true));
}

/* Takes the tags off, if the frame matters. */
__noinline int tagged_open(struct xdp_md *ctx, struct tags *tags)
{
	void *frame = frame_holding(ctx, ETH_HLEN + 2 * VLAN_HLEN);
	const __be16 *type = frame + MACS_SIZE + VLAN_HLEN;
	struct tags found = { .count = 1 };

	if (!frame || !tags)
		return XDP_PASS;
	found.bytes = *(const __u32 *)(frame + MACS_SIZE);
	if (vlan_is_type(*type)) {
		found = (struct tags){ *(const __u64 *)(frame + MACS_SIZE), 2 };
		type += VLAN_HLEN / sizeof(*type);
	}
	if (!tagged_matters(type, frame_end(ctx)) || !vlan_pop(ctx, found.count))
		return XDP_PASS;
	*tags = found;
	return VERDICT_NONE;
}

/* The fast path's second copy, for frames that have lost their tags or are being watched. */
__noinline int side_handle_plain(struct xdp_md *ctx)
{
	return plain_handle(ctx, true);
}

/* The one exit of every packet that is dropped. */
static __always_inline int verdict_apply(__u32 verdict)
{
	struct hb_counters *counters;

	if (verdict <= XDP_REDIRECT)
		return verdict;
	if (verdict == VERDICT_REPLY)
		return XDP_TX;
	counters = array_at(&hb_counters, 0);
	if (counters && verdict != VERDICT_TAKEN)
		counters->drops[verdict % HB_COUNTERS_MAX]++;
	return XDP_DROP;
}

__noinline int side_handle(struct xdp_md *ctx, int verdict)
{
	struct tags tags = { 0 };
	bool watched = false;

	/* Only the daemon reads this map, but it lasts only if the program names it. */
	asm volatile("" : : "r"(&hb_services));
	if (verdict == VERDICT_WATCHED) {
		watched = capture_begin(ctx);
		verdict = side_handle_plain(ctx);
	}
	if (verdict == VERDICT_TAGGED)
		verdict = tagged_open(ctx, &tags) ?: side_handle_plain(ctx);
	if (verdict == VERDICT_UNUSUAL || verdict >= VERDICT_OVERSIZE)
		verdict = unusual_handle(ctx, verdict, vlan_condense(&tags));
	if (tags.count && (verdict == XDP_PASS || verdict == VERDICT_REPLY) &&
	    vlan_push(ctx, tags.bytes, tags.count))
		verdict = DROP(NO_HEADROOM);
	if (watched)
		capture_end(verdict);
	return verdict_apply(verdict);
}

static __always_inline int frame_handle(struct xdp_md *ctx)
{
	__u32 verdict = capture_is_on() ? VERDICT_WATCHED : plain_handle(ctx, false);

	return likely(verdict <= XDP_REDIRECT) ? (int)verdict : side_handle(ctx, (int)verdict);
}

SEC("xdp")
int halbach(struct xdp_md *ctx)
{
	return frame_handle(ctx);
}

/* The same, for drivers that split frames. iproute2 picks between the two by section. */
SEC("xdp.frags")
int halbach_frags(struct xdp_md *ctx)
{
	return frame_handle(ctx);
}

/* The daemon runs this to read the flow table's clock; user space cannot see jiffies. */
SEC("socket")
int halbach_clock(void)
{
	return clock_ticks();
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
