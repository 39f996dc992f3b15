/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Address prefixes, and long lists of them that copies of a configuration share. */
#pragma once

#include "util/addr.h"

/* It has no padding. The bits past its length are zero. */
struct prefix {
	struct hb_addr address;
	uint32_t length;
};

/* In prefix_order(), each once. `items` is null or a shared object (util/shared.h). */
struct prefixes {
	const struct prefix *items;
	size_t count;
};

/* An IPv4-mapped one, as dual-stack servers log them, gives the IPv4 prefix. */
int prefix_parse(const char *text, struct prefix *prefix, struct error *err);
/* As in 10.0.0.7/8. */
bool prefix_text_has_host_bits(const char *text);
/* One host has no length. */
struct short_text prefix_text(const struct prefix *prefix);
/* Each comes before those inside it. For structures that begin with a prefix. */
int prefix_order(const void *left, const void *right);
struct prefix prefix_of(const struct hb_addr *address, uint32_t length);

static inline struct prefix prefix_of_host(const struct hb_addr *address)
{
	return prefix_of(address, 8 * addr_size(address));
}

/* Makes the `items` of a list from an array, which it frees. */
void *prefixes_seal(void *array, size_t *count);
/* The same on every host. It takes no time. */
uint64_t prefixes_digest(const struct prefixes *list);
/* The longest that has the address, or null. */
const struct prefix *prefixes_match(const struct prefixes *list, const struct hb_addr *address);
