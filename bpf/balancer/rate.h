/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Limits how often something is done. */
#pragma once

#include "balancer/clock.h"

static __always_inline bool rate_allows(struct hb_rate *rate, __u32 period, __u32 limit)
{
	if (!rate)
		return false;
	if (rate->period != period)
		*rate = (struct hb_rate){ .period = period };
	/* Reading first keeps a flood from passing the line between CPUs. */
	return READ_ONCE(rate->count) < limit && __sync_fetch_and_add(&rate->count, 1) < limit;
}
