/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Allocation and growable arrays. Running out of memory aborts: forwarding and every
 * acknowledged change outlive the process, so a restart is the safest recovery.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define ARRAY_SIZE(a) (sizeof(a) / sizeof((a)[0]))
#define UNUSED __attribute__((unused))
#define PRINTF(string, first) __attribute__((format(printf, string, first)))
#define RETURNS_NONNULL __attribute__((returns_nonnull))

/* Zeroed. */
void *mem_alloc(size_t count, size_t size) RETURNS_NONNULL;
void *mem_copy(const void *from, size_t count, size_t size) RETURNS_NONNULL;
char *mem_format(const char *format, ...) PRINTF(1, 2) RETURNS_NONNULL;
/* Makes room for item `count`, zeroed. The capacity is implied: the next power of two. */
void *mem_grow(void *items, size_t count, size_t size) RETURNS_NONNULL;
/* qsort and bsearch, also for the null pointer of an empty array. */
void mem_sort(void *items, size_t count, size_t size, int (*order)(const void *, const void *));
/* Sorts, keeps one of each run of equal items, and returns how many are left. */
size_t mem_sort_unique(void *items, size_t count, size_t size,
		       int (*order)(const void *, const void *));
void *mem_search(const void *key, const void *items, size_t count, size_t size,
		 int (*order)(const void *, const void *));
/* Inserts a zeroed item where `key` belongs, in an array that mem_grow() has made room in. */
void *mem_search_all(const void *key, const void *items, size_t *count, size_t size,
		     int (*order)(const void *, const void *));
void *mem_insert(const void *key, void *items, size_t count, size_t size,
		 int (*order)(const void *, const void *)) RETURNS_NONNULL;
void mem_remove(void *item, const void *end, size_t size);
/* The index of the first item with the same bytes as `key`, or `count`. */
size_t mem_index(const void *key, const void *items, size_t count, size_t size);

/* An array that is empty when zeroed. Free `items` to release it. */
#define ARRAY(type)           \
	struct {              \
		type *items;  \
		size_t count; \
	}

/* Appends a zeroed item and gives its address, which lasts until the next push. */
#define array_push(a)                                                        \
	((a)->items = mem_grow((a)->items, (a)->count, sizeof(*(a)->items)), \
	 &(a)->items[(a)->count++])
/* Gives a struct copy of an array its own items. */
#define array_unshare(a) ((a)->items = mem_copy((a)->items, (a)->count, sizeof(*(a)->items)))
#define array_sort(a, order) mem_sort((a)->items, (a)->count, sizeof(*(a)->items), order)
#define array_sort_unique(a, order) \
	((a)->count = mem_sort_unique((a)->items, (a)->count, sizeof(*(a)->items), order))
#define array_search(a, key, order) \
	((typeof((a)->items))mem_search(key, (a)->items, (a)->count, sizeof(*(a)->items), order))
/* The part of a sorted array whose items all match. It is not to be freed. */
#define array_search_all(a, key, order)                                                       \
	({                                                                                    \
		size_t count_ = (a)->count;                                                   \
		void *first_ =                                                                \
			mem_search_all(key, (a)->items, &count_, sizeof(*(a)->items), order); \
		(typeof(*(a))){ first_, count_ };                                             \
	})
/* For a sorted array. The caller puts the key into the new item. */
#define array_insert(a, key, order)                                                           \
	((void)array_push(a), (typeof((a)->items))mem_insert(key, (a)->items, (a)->count - 1, \
							     sizeof(*(a)->items), order))
#define array_remove(a, item) mem_remove(item, (a)->items + (a)->count--, sizeof(*(a)->items))
/* These four compare bytes, one item after another. */
#define array_equal(a, b)            \
	((a)->count == (b)->count && \
	 (!(a)->count || !memcmp((a)->items, (b)->items, (a)->count * sizeof(*(a)->items))))
#define array_index(a, key) mem_index(key, (a)->items, (a)->count, sizeof(*(a)->items))
#define array_has(a, key) (array_index(a, key) < (a)->count)
/* The index of that item, which is appended if it is new. */
#define array_intern(a, key) \
	(array_has(a, key) ? array_index(a, key) : (*array_push(a) = *(key), (a)->count - 1))
#define array_for_each(item, a) \
	for (typeof(*(a)->items) *item = (a)->items; item && item < (a)->items + (a)->count; item++)

/*
 * `pointer`, which must be to that type: even a pointer to void does not compile.
 * Versions 14 and 19 of clang-format disagree about the colons.
 */
/* clang-format off */
#define pointer_to(type, pointer) _Generic(pointer, type *: (pointer), const type *: (pointer))
/* clang-format on */
/*
 * Compiles only if the items begin with a member `field` of that type. The unnamed structure rules
 * out a nested member, such as `key.address`, which is only a part of what the items are sorted by.
 */
#define array_assert_key(a, field, type)                                                        \
	((void)sizeof(struct {                                                                  \
		_Static_assert(__builtin_types_compatible_p(typeof((a)->items->field), type) && \
				       !offsetof(typeof(*(a)->items), field),                   \
			       "the items do not begin with a key of this type");               \
		char field;                                                                     \
	}))
