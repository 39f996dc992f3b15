// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Stored state. What loads must be saved so that it loads again. */
#include <stdio.h>
#include <unistd.h>

#include "fuzz.h"
#include "state/store.h"

static char directory[] = "/dev/shm/halbach-fuzz-XXXXXX";

static void directory_empty(void)
{
	static const char *const names[] = { "state.json", "spare.json", "lock" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		char *path = mem_format("%s/%s", directory, names[i]);

		unlink(path);
		free(path);
	}
}

__attribute__((constructor)) static void directory_make(void)
{
	assert(mkdtemp(directory));
}

__attribute__((destructor)) static void directory_remove(void)
{
	rmdir(directory);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *path = mem_format("%s/state.json", directory);
	struct model *again = NULL;
	struct model *model;
	struct error err;
	struct store *store = store_open(directory, &err);

	assert(store && !file_replace(path, data, size, 0600, &err));
	if (!store_load(store, &model, &err)) {
		assert(!store_save(store, model, &err));
		store_confirm(store);
		assert(!store_load(store, &again, &err));
	}
	shared_release(model);
	shared_release(again);
	store_close(store);
	directory_empty();
	free(path);
	return 0;
}
