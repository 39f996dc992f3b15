// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "state/etag.h"

#include <sodium.h>
#include <string.h>

#include "config/json.h"

static int hash_add(const char *text, size_t size, void *hash)
{
	return crypto_generichash_update(hash, (const uint8_t *)text, size);
}

/* Lists of prefixes can be long, and have their digests. */
static void access_hash_and_hide(struct access *access, crypto_generichash_state *hash)
{
	const uint64_t digests[] = { prefixes_digest(&access->allow),
				     prefixes_digest(&access->deny) };

	hash_add((const char *)digests, sizeof(digests), hash);
	*access = (struct access){ 0 };
}

static void config_hash(struct config config, const struct service *named,
			crypto_generichash_state *hash)
{
	json_t *written;

	config.services.count = named ? 1 : config.services.count;
	config.services.items =
		mem_copy(named ?: config.services.items, config.services.count, sizeof(*named));
	array_for_each(service, &config.services)
		access_hash_and_hide(&service->access, hash);
	if (!named)
		access_hash_and_hide(&config.access, hash);
	written = named ? service_write(config.services.items) : config_write(&config);
	json_dump_callback(written, hash_add, hash, JSON_COMPACT);
	json_decref(written);
	free(config.services.items);
}

struct short_text etag_of(const struct config *config, const char *service)
{
	const struct service *named = service ? config_find(config, service) : NULL;
	uint8_t digest[crypto_generichash_BYTES_MIN];
	char hex[2 * sizeof(digest) + 1];
	struct short_text tag = { "" };
	crypto_generichash_state hash;

	if (service && !named)
		return tag;
	crypto_generichash_init(&hash, NULL, 0, sizeof(digest));
	config_hash(*config, named, &hash);
	crypto_generichash_final(&hash, digest, sizeof(digest));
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
