/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The key that peers have in common, and what is derived from it. */
#pragma once

#include <stdint.h>

#include "hash.h"
#include "util/error.h"

struct sync_key {
	uint8_t bytes[32];
};

/* Any bytes make a key. Blanks and line ends around them do not count, nor does a BOM. */
int sync_key_read(const char *path, struct sync_key *key, struct error *err);
struct hb_key sync_key_flow_secret(const struct sync_key *key);
/* It needs no key, and tells nothing about the data. */
uint64_t sync_digest(const void *data, size_t size);
