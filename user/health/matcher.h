/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Looks for `expect` in an answer that comes in pieces, without keeping the answer. */
#pragma once

#include "config/check.h"

struct matcher {
	struct check_bytes wanted;
	bool found;
	size_t held;
	uint8_t window[4 * CHECK_BYTES_MAX];
};

/* `expect` is valid; null is found at once. The caller frees the result. */
struct matcher *matcher_new(const char *expect);
/* Returns whether it has been found by now. */
bool matcher_feed(struct matcher *matcher, const void *data, size_t size);
