/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Parsing, printing and ordering a backend's identity. For its host alone, use `.address`. */
#pragma once

#include "util/addr.h"

/* A unicast address, "192.0.2.1:80" or "[2001:db8::1]:80". */
int backend_key_parse(const char *text, struct hb_backend_key *key, struct error *err);
/* The address alone if there is no port. */
struct short_text backend_key_text(const struct hb_backend_key *key);
/* By address, then by port. */
int backend_key_order(const struct hb_backend_key *left, const struct hb_backend_key *right);
bool backend_key_equal(const struct hb_backend_key *left, const struct hb_backend_key *right);
/* In a command, a bare address stands for all its ports. */
bool backend_key_names(const struct hb_backend_key *name, const struct hb_backend_key *key);

/* For arrays of structures that begin with a backend's key, as the member `field`. */
#define backend_key_sort(a, field)                          \
	(array_assert_key(a, field, struct hb_backend_key), \
	 array_sort(a, backend_key_order_unchecked))
#define backend_key_search(a, field, wanted)                \
	(array_assert_key(a, field, struct hb_backend_key), \
	 array_search(a, pointer_to(struct hb_backend_key, wanted), backend_key_order_unchecked))
#define backend_key_search_all(a, field, wanted)                        \
	(array_assert_key(a, field, struct hb_backend_key),             \
	 array_search_all(a, pointer_to(struct hb_backend_key, wanted), \
			  backend_key_order_unchecked))
#define backend_key_insert(a, field, wanted)                \
	(array_assert_key(a, field, struct hb_backend_key), \
	 array_insert(a, pointer_to(struct hb_backend_key, wanted), backend_key_order_unchecked))

/* Only for the macros above, which check the types. */
int backend_key_order_unchecked(const void *left, const void *right);
