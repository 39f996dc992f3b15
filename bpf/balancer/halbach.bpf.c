// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The balancer's entry points. Every frame meets the fast path, which may call the pipeline. */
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

/* The daemon runs this to read the flow table's clock; user space cannot see jiffies. */
SEC("socket")
int halbach_clock(void)
{
	return clock_ticks();
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
