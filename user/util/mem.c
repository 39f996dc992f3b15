// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "util/mem.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *mem_require(void *memory)
{
	if (!memory) {
		fputs("out of memory\n", stderr);
		abort();
	}
	return memory;
}

void *mem_alloc(size_t count, size_t size)
{
	return mem_require(calloc(count ? count : 1, size));
}

void *mem_copy(const void *from, size_t count, size_t size)
{
	size_t capacity = 1;
	void *copy;

	while (capacity < count)
		capacity *= 2;
	copy = mem_require(reallocarray(NULL, capacity, size));
	return count ? memcpy(copy, from, count * size) : copy;
}

char *mem_format(const char *format, ...)
{
	va_list arguments;
	char *text;
	int length;

	va_start(arguments, format);
	length = vasprintf(&text, format, arguments);
	va_end(arguments);
	return mem_require(length < 0 ? NULL : text);
}

void *mem_grow(void *items, size_t count, size_t size)
{
	if (!(count & (count - 1)))
		items = mem_require(reallocarray(items, count ? 2 * count : 1, size));
	memset((char *)items + count * size, 0, size);
	return items;
}

void mem_sort(void *items, size_t count, size_t size, int (*order)(const void *, const void *))
{
	size_t sorted = 1;

	/* Most of what is sorted here is in order already. */
	while (sorted < count &&
	       order((char *)items + (sorted - 1) * size, (char *)items + sorted * size) <= 0)
		sorted++;
	if (sorted < count)
		qsort(items, count, size, order);
}

size_t mem_sort_unique(void *items, size_t count, size_t size,
		       int (*order)(const void *, const void *))
{
	char *bytes = items;
	size_t kept = 0;

	mem_sort(items, count, size, order);
	for (size_t i = 0; i < count; i++)
		if (!kept || order(bytes + (kept - 1) * size, bytes + i * size))
			memmove(bytes + kept++ * size, bytes + i * size, size);
	return kept;
}

void *mem_search(const void *key, const void *items, size_t count, size_t size,
		 int (*order)(const void *, const void *))
{
	return count ? bsearch(key, items, count, size, order) : NULL;
}

void *mem_search_all(const void *key, const void *items, size_t *count, size_t size,
		     int (*order)(const void *, const void *))
{
	char *first = mem_search(key, items, *count, size, order);
	size_t left;

	if (!first) {
		*count = 0;
		return NULL;
	}
	while (first > (const char *)items && !order(key, first - size))
		first -= size;
	left = *count - (first - (const char *)items) / size;
	for (*count = 1; *count < left && !order(key, first + *count * size);)
		++*count;
	return first;
}

void *mem_insert(const void *key, void *items, size_t count, size_t size,
		 int (*order)(const void *, const void *))
{
	size_t high = count;
	size_t low = 0;
	char *place;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (order(key, (char *)items + middle * size) < 0)
			high = middle;
		else
			low = middle + 1;
	}
	place = (char *)items + low * size;
	memmove(place + size, place, (count - low) * size);
	return memset(place, 0, size);
}

void mem_remove(void *item, const void *end, size_t size)
{
	char *next = (char *)item + size;

	memmove(item, next, (const char *)end - next);
}

size_t mem_index(const void *key, const void *items, size_t count, size_t size)
{
	size_t index = 0;

	while (index < count && memcmp(key, (const char *)items + index * size, size) != 0)
		index++;
	return index;
}
