/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the unit tests share. */
#pragma once

#include <arpa/inet.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "util/backend_key.h"
#include "util/file.h"

#define TEST(name) static void name(UNUSED void **state)

#define assert_contains(text, part)                                  \
	do {                                                         \
		if (!strstr(text, part))                             \
			fail_msg("\"%s\" lacks \"%s\"", text, part); \
	} while (0)

/* Seeded, and the same on every machine. */
static inline uint64_t random_next(uint64_t *seed)
{
	*seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
	return (*seed ^ *seed >> 29) * 0x94d049bb133111ebULL >> 32;
}

static inline uint32_t random_below(uint64_t *seed, uint32_t limit)
{
	return random_next(seed) * limit >> 32;
}

static inline struct hb_addr address(const char *text)
{
	struct hb_addr parsed = { 0 };
	struct error err;

	assert_int_equal(addr_parse(text, &parsed, &err), 0);
	return parsed;
}

static inline struct buffer buffer_of(const char *text)
{
	return (struct buffer){ (char *)text, strlen(text) };
}

static inline struct hb_backend_key backend_key(const char *text)
{
	struct hb_backend_key parsed;
	struct error err;

	assert_int_equal(backend_key_parse(text, &parsed, &err), 0);
	return parsed;
}

/* 10.0.0.1, 10.0.0.2, ... */
static inline struct hb_addr address_number(uint32_t number)
{
	return (struct hb_addr){ { htonl(0x0a000001 + number) }, HB_IPV4 };
}
