/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Turns lists of prefixes into a filter's nodes (include/policy/filter.h). */
#pragma once

#include "config/access.h"
#include "config/blocks.h"
#include "policy/filter.h"

/* The caller frees `items`. */
struct filter {
	struct hb_filter_node *items;
	size_t count;
};

struct filter filter_from_access(const struct access *access);
struct filter filter_from_blocks(const struct blocks *blocks);
