/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Maglev hashing (Eisenbud et al., NSDI 2016), with weights. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* It prefers the slots offset, offset + skip, offset + 2 skip, ..., modulo the table's size. */
struct maglev_backend {
	uint32_t offset;
	uint32_t skip;
	uint32_t weight; /* not 0 */
	uint16_t label; /* what its slots are filled with */
};

/* Backends take turns to claim their most preferred free slot. Their order breaks ties. */
void maglev_fill(const struct maglev_backend *backends, size_t count, uint16_t *slots,
		 uint32_t size);
