// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "receiver/config.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* No item has padding, so items compare as bytes. */
#define list_equal(a, b)             \
	((a)->count == (b)->count && \
	 (!(a)->count || !memcmp((a)->items, (b)->items, (a)->count * sizeof(*(a)->items))))

static int number_order(const void *left, const void *right)
{
	uint32_t a = *(const uint32_t *)left;
	uint32_t b = *(const uint32_t *)right;

	return (a > b) - (a < b);
}

static int source_order(const void *left, const void *right)
{
	const struct receiver_source *a = left;
	const struct receiver_source *b = right;

	return addr_order(&a->prefix, &b->prefix) ?: number_order(&a->length, &b->length);
}

void receiver_config_normalise(struct receiver_config *config)
{
	addrs_sort_unique(&config->vips);
	array_sort_unique(&config->sources, source_order);
	array_sort_unique(&config->ports, number_order);
}

bool receiver_config_equal(const struct receiver_config *left, const struct receiver_config *right)
{
	return left->mtu == right->mtu && list_equal(&left->vips, &right->vips) &&
	       list_equal(&left->sources, &right->sources) &&
	       list_equal(&left->ports, &right->ports);
}

bool receiver_config_has_vip(const struct receiver_config *config, const struct hb_addr *vip)
{
	return addrs_search(&config->vips, vip);
}

void receiver_config_free(struct receiver_config *config)
{
	free(config->vips.items);
	free(config->sources.items);
	free(config->ports.items);
	memset(config, 0, sizeof(*config));
}

struct short_text receiver_source_text(const struct receiver_source *source)
{
	struct short_text out = addr_text(&source->prefix);
	size_t length = strlen(out.text);

	snprintf(out.text + length, sizeof(out.text) - length, "/%u", source->length);
	return out;
}
