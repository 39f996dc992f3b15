/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The flow table's clock. It counts jiffies, which the verifier inlines; other clocks are calls. */
#pragma once

#include "balancer/maps.h"

/* A window is 1/64 of a tick, which is 1/16 s. */
#define WINDOW_SHIFT (32 - 6)
#define WINDOWS_PER_SECOND 16

/* Ticks, with 32 bits of fraction. */
static __always_inline __u64 clock_fine(void)
{
	return bpf_jiffies64() * config.tick_scale;
}

static __always_inline __u32 clock_ticks(void)
{
	return clock_fine() >> 32;
}

static __always_inline __u32 clock_windows(void)
{
	return clock_fine() >> WINDOW_SHIFT;
}
