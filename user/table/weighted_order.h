/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The order in which weighted backends take their turns. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*
 * Writes `size` indexes into `turns`. Each backend gets its largest-remainder share of them, and
 * its k-th comes at the time (k + 1/2) / weight. At equal times the heavier goes first, and among
 * equal weights the earlier. Only the ratios of the weights matter. No weight may be 0.
 */
void weighted_order(const uint32_t *weights, size_t count, uint16_t *turns, uint32_t size);
