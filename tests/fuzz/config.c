// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Configuration files and lists of backends. One that is accepted must print as one that means the
 * same.
 */
#include "config/backend_list.h"
#include "config/json.h"
#include "fuzz.h"

static void config_check_round_trip(const struct config *config)
{
	json_t *first = config_write(config);
	struct buffer text = { 0 };
	FILE *file = open_memstream(&text.data, &text.size);
	struct config again;
	struct error err;
	json_t *second;

	assert(!document_write(first, file, &err));
	fclose(file);
	config_init(&again);
	assert(!config_parse(&again, "printed", &text, &err));
	second = config_write(&again);
	assert(json_equal(first, second));
	json_decref(first);
	json_decref(second);
	config_free(&again);
	free(text.data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct buffer text = fuzz_text(data, size);
	struct service listed = { 0 };
	struct config config;
	struct error err;

	config_init(&config);
	if (!config_parse(&config, "fuzz", &text, &err))
		config_check_round_trip(&config);
	config_free(&config);
	backend_list_parse(&listed, "fuzz", &text, &err);
	free(listed.backends.items);
	free(text.data);
	return 0;
}
