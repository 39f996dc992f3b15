/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Reference-counted objects. Whoever makes one fills it in before sharing it, and nobody changes it
 * afterwards, so that any thread may hold, read and release it.
 */
#pragma once

#include "util/mem.h"

/* Zeroed, with one reference. `destroy` frees what the object owns, and may be null. */
void *shared_new(size_t size, void (*destroy)(void *object)) RETURNS_NONNULL;
void shared_add_reference(const void *object);
/* Both take null too. */
#define shared_hold(object)                   \
	({                                    \
		__auto_type held_ = (object); \
		shared_add_reference(held_);  \
		held_;                        \
	})
void shared_release(const void *object);
