// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "receiver/config.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

/* No item has padding. */
bool receiver_config_equal(const struct receiver_config *left, const struct receiver_config *right)
{
	return left->mtu == right->mtu && array_equal(&left->vips, &right->vips) &&
	       array_equal(&left->sources, &right->sources) &&
	       array_equal(&left->ports, &right->ports);
}

bool receiver_config_has_vip(const struct receiver_config *config, const struct hb_addr *vip)
{
	return addrs_search(&config->vips, vip);
}

struct receiver_config receiver_config_copy(const struct receiver_config *config)
{
	struct receiver_config copy = *config;

	array_unshare(&copy.vips);
	array_unshare(&copy.sources);
	array_unshare(&copy.ports);
	return copy;
}

void receiver_config_add(struct receiver_config *config, const struct receiver_config *more)
{
	array_for_each(vip, &more->vips)
		*array_push(&config->vips) = *vip;
	array_for_each(source, &more->sources)
		*array_push(&config->sources) = *source;
	array_for_each(port, &more->ports)
		*array_push(&config->ports) = *port;
	config->mtu = more->mtu ?: config->mtu;
	receiver_config_normalise(config);
}

void receiver_config_remove(struct receiver_config *config, const struct receiver_config *fewer)
{
	array_for_each(vip, &fewer->vips) {
		struct hb_addr *found = addrs_search(&config->vips, vip);

		if (found)
			array_remove(&config->vips, found);
	}
	array_for_each(source, &fewer->sources) {
		struct receiver_source *found =
			array_search(&config->sources, source, source_order);

		if (found)
			array_remove(&config->sources, found);
	}
	array_for_each(port, &fewer->ports) {
		uint32_t *found = array_search(&config->ports, port, number_order);

		if (found)
			array_remove(&config->ports, found);
	}
}

const struct receiver_source *receiver_config_trusts(const struct receiver_config *config,
						     const struct receiver_source *source)
{
	array_for_each(own, &config->sources)
		if (own->length <= source->length &&
		    addr_in_prefix(&source->prefix, &own->prefix, own->length))
			return own;
	return NULL;
}

bool receiver_config_is_empty(const struct receiver_config *config)
{
	return !config->vips.count && !config->sources.count && !config->ports.count;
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
