// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Addresses, prefixes, endpoints and durations. Each must print as text that reads back the same.
 */
#include "fuzz.h"
#include "util/backend_key.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = fuzz_text(data, size).data;
	struct hb_addr address;
	struct hb_addr again;
	struct hb_backend_key keys[2];
	struct error err;
	uint32_t numbers[2];
	uint16_t ports[2];

	if (!addr_parse(text, &address, &err))
		assert(!addr_parse(addr_text(&address).text, &again, &err) &&
		       addr_equal(&address, &again));
	if (!addr_parse_prefix(text, &address, &numbers[0], &err))
		assert(numbers[0] <= 8 * addr_size(&address) &&
		       addr_in_prefix(&address, &address, numbers[0]));
	if (!addr_parse_endpoint(text, &address, &ports[0], &err))
		assert(!addr_parse_endpoint(endpoint_text(&address, ports[0]).text, &again,
					    &ports[1], &err) &&
		       addr_equal(&address, &again) && ports[0] == ports[1]);
	if (!duration_parse(text, &numbers[0], &err))
		assert(!duration_parse(duration_text(numbers[0]).text, &numbers[1], &err) &&
		       numbers[0] == numbers[1]);
	if (!backend_key_parse(text, &keys[0], &err))
		assert(!backend_key_parse(backend_key_text(&keys[0]).text, &keys[1], &err) &&
		       backend_key_equal(&keys[0], &keys[1]));
	free(text);
	return 0;
}
