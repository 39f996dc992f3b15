// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "state/etag.h"

#include <sodium.h>
#include <string.h>

#include "config/json.h"

static int hash_add(const char *text, size_t size, void *hash)
{
	return crypto_generichash_update(hash, (const uint8_t *)text, size);
}

struct short_text etag_of(const struct config *config, const char *service)
{
	const struct service *named = service ? config_find(config, service) : NULL;
	uint8_t digest[crypto_generichash_BYTES_MIN];
	char hex[2 * sizeof(digest) + 1];
	struct short_text tag = { "" };
	crypto_generichash_state hash;
	json_t *written;

	if (service && !named)
		return tag;
	written = named ? service_write(named) : config_write(config);
	crypto_generichash_init(&hash, NULL, 0, sizeof(digest));
	json_dump_callback(written, hash_add, &hash, JSON_COMPACT);
	crypto_generichash_final(&hash, digest, sizeof(digest));
	json_decref(written);
	snprintf(tag.text, sizeof(tag.text), "\"%s\"",
		 sodium_bin2hex(hex, sizeof(hex), digest, sizeof(digest)));
	return tag;
}

/* A shell easily takes the quotes off, and the digits alone are as good. */
bool etag_matches(const char *list, const struct config *config, const char *service)
{
	struct short_text tag = etag_of(config, service);

	if (!*tag.text)
		return false;
	*strrchr(tag.text, '"') = '\0';
	return !strcmp(list, "*") || strstr(list, tag.text + 1);
}
