// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "sync/key.h"

#include <ctype.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "util/file.h"
#include "util/text.h"

#define KEY_MIN 16
#define KEY_FILE_MAX (1 << 20)
#define HOW_TO_MAKE "make one with: (umask 077 && head -c 32 /dev/urandom | base64 >FILE)"

int sync_key_read(const char *path, struct sync_key *key, struct error *err)
{
	struct stat status;
	struct buffer file;
	const char *first;
	const char *end;

	if (stat(path, &status))
		return error_set(err, "%s: %m; copy the key there, or " HOW_TO_MAKE, path);
	/* A pipe or a device could block, or give each balancer another key. */
	if (!S_ISREG(status.st_mode))
		return error_set(err, "%s is not a regular file; " HOW_TO_MAKE, path);
	if (file_read(path, KEY_FILE_MAX, &file, err))
		return -1;
	first = text_skip_bom(file.data);
	end = file.data + file.size;
	while (first < end && isspace((unsigned char)*first))
		first++;
	while (first < end && isspace((unsigned char)end[-1]))
		end--;
	crypto_generichash(key->bytes, sizeof(key->bytes), (const uint8_t *)first, end - first,
			   NULL, 0);
	status.st_size = end - first;
	sodium_memzero(file.data, file.size);
	free(file.data);
	if (status.st_size < KEY_MIN)
		return error_set(err, "%s: a key needs at least %d characters; " HOW_TO_MAKE, path,
				 KEY_MIN);
	return 0;
}

struct hb_key sync_key_flow_secret(const struct sync_key *key)
{
	uint8_t seed[randombytes_SEEDBYTES];
	struct hb_key secret;

	crypto_kdf_derive_from_key(seed, sizeof(seed), 1, "hb-flows", key->bytes);
	randombytes_buf_deterministic(&secret, sizeof(secret), seed);
	return secret;
}

uint64_t sync_digest(const void *data, size_t size)
{
	uint64_t digest[crypto_generichash_BYTES_MIN / sizeof(uint64_t)];

	crypto_generichash((uint8_t *)digest, sizeof(digest), data, size, NULL, 0);
	return digest[0];
}
