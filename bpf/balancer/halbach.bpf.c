// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The balancer's entry points. The fast path calls the pipeline for what it cannot do itself. */
#include "balancer/detour/deliver.h"
#include "balancer/detour/divert.h"
#include "balancer/fastpath.h"

SEC("xdp")
int halbach(struct xdp_md *ctx)
{
	return fastpath_run(ctx);
}

/* The same, for drivers that split frames. iproute2 picks between the two by section. */
SEC("xdp.frags")
int halbach_frags(struct xdp_md *ctx)
{
	return fastpath_run(ctx);
}

/*
 * The daemon runs this to read the flow table's clock, or with a mark the sessions'. User space
 * cannot see jiffies.
 */
SEC("socket")
int halbach_clock(const struct __sk_buff *skb)
{
	return skb->mark ? nat_now() : clock_ticks();
}

/* The daemon runs this to apply the log of the CPU whose number is the packet's mark. */
SEC("socket")
int halbach_flush(const struct __sk_buff *skb)
{
	return log_flush(skb->mark);
}

/* The detour's filters: two for the devices that it serves, and one for its own ends. */
SEC("tc")
int halbach_enter(struct __sk_buff *skb)
{
	return detour_divert(skb, false);
}

SEC("tc")
int halbach_leave(struct __sk_buff *skb)
{
	return detour_divert(skb, true);
}

SEC("tc")
int halbach_deliver(struct __sk_buff *skb)
{
	return detour_deliver(skb);
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
