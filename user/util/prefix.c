// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "util/prefix.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/shared.h"

#define MAPPED_BITS 96

int prefix_parse(const char *text, struct prefix *prefix, struct error *err)
{
	const __be32 *word = prefix->address.word;

	if (*text == '/')
		return error_set(
			err, "\"%.64s\" is not a prefix; list the prefixes themselves, not a file",
			text);
	if (text[strcspn(text, " \t\n")])
		return error_set(err, "\"%.64s\" is not one prefix; put commas between several",
				 text);
	if (addr_parse_prefix(text, &prefix->address, &prefix->length, err))
		return -1;
	if (prefix->length >= MAPPED_BITS && IN6_IS_ADDR_V4MAPPED(word))
		*prefix = (struct prefix){ addr_from_bytes(AF_INET, &word[3]),
					   prefix->length - MAPPED_BITS };
	return 0;
}

bool prefix_text_has_host_bits(const char *text)
{
	char *host = mem_format("%.*s", (int)strcspn(text, "/"), text);
	struct prefix prefixes[2];
	struct error ignored;
	const bool has = !prefix_parse(text, &prefixes[0], &ignored) &&
			 !prefix_parse(host, &prefixes[1], &ignored) &&
			 addr_order(&prefixes[0].address, &prefixes[1].address);

	free(host);
	return has;
}

struct short_text prefix_text(const struct prefix *prefix)
{
	struct short_text out = addr_text(&prefix->address);
	const size_t length = strlen(out.text);

	if (prefix->length < 8 * addr_size(&prefix->address))
		snprintf(out.text + length, sizeof(out.text) - length, "/%u", prefix->length);
	return out;
}

int prefix_order(const void *left, const void *right)
{
	const struct prefix *a = left;
	const struct prefix *b = right;

	return addr_order(&a->address, &b->address) ?: (int)(a->length - b->length);
}

struct prefix prefix_of(const struct hb_addr *address, uint32_t length)
{
	struct prefix prefix = { *address, length };

	addr_mask(&prefix.address, length);
	return prefix;
}

/* The digest follows the last item. */
void *prefixes_seal(void *array, size_t *count)
{
	uint8_t *items = NULL;
	size_t size;

	*count = mem_sort_unique(array, *count, sizeof(struct prefix), prefix_order);
	size = *count * sizeof(struct prefix);
	if (size) {
		items = shared_new(size + crypto_generichash_BYTES_MIN, NULL);
		memcpy(items, array, size);
		crypto_generichash(items + size, crypto_generichash_BYTES_MIN, items, size, NULL,
				   0);
	}
	free(array);
	return items;
}

uint64_t prefixes_digest(const struct prefixes *list)
{
	uint64_t digest = 0;

	if (list->count)
		memcpy(&digest, list->items + list->count, sizeof(digest));
	return digest;
}

const struct prefix *prefixes_match(const struct prefixes *list, const struct hb_addr *address)
{
	const struct prefix *found = NULL;

	for (size_t length = 8 * addr_size(address) + 1; !found && length--;) {
		const struct prefix wanted = prefix_of(address, length);

		found = array_search(list, &wanted, prefix_order);
	}
	return found;
}
