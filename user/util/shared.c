// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "util/shared.h"

#include <stdatomic.h>
#include <stdlib.h>

struct shared {
	atomic_uint references;
	void (*destroy)(void *object);
	max_align_t object[];
};

static struct shared *shared_of(const void *object)
{
	return (struct shared *)((const char *)object - offsetof(struct shared, object));
}

void *shared_new(size_t size, void (*destroy)(void *object))
{
	struct shared *shared = mem_alloc(1, sizeof(*shared) + size);

	atomic_init(&shared->references, 1);
	shared->destroy = destroy;
	return shared->object;
}

void shared_add_reference(const void *object)
{
	if (object)
		shared_of(object)->references++;
}

void shared_release(const void *object)
{
	struct shared *shared = object ? shared_of(object) : NULL;

	if (!shared || --shared->references)
		return;
	if (shared->destroy)
		shared->destroy(shared->object);
	free(shared);
}
