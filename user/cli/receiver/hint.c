// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/receiver/hint.h"

#include <stdlib.h>
#include <string.h>

#include "cli/client.h"
#include "cli/output.h"
#include "config/config.h"

static void print_each(const char *flag, const json_t *values)
{
	const json_t *value;
	size_t i;

	json_array_foreach(values, i, value)
		printf(" --%s %s", flag, json_string_value(value));
}

void hint_receiver(struct invocation *call, const char *service)
{
	json_t *reply = call->json ? NULL
				   : client_call(call, (struct api_call){ "GET", "services/*",
									  .service = service });
	long long port = field_number(reply, "tunnel_port");
	const json_t *backend;
	size_t i;

	if (json_array_size(json_object_get(reply, "backends"))) {
		printf("\nOn each backend, with the name of its interface, run:\n  halbach "
		       "receiver add --dev eth0");
		print_each("vip", json_object_get(reply, "vips"));
		print_each("from", json_object_get(reply, "sources"));
		if (json_is_true(json_object_get(reply, "second_chance")))
			json_array_foreach(json_object_get(reply, "backends"), i, backend)
				printf(" --from %s", field_text(backend, "address"));
		if (port != service_defaults()->tunnel_port)
			printf(" --tunnel-port %lld", port);
		putchar('\n');
		if (json_is_true(json_object_get(reply, "second_chance")))
			puts("Under second chance all backends must trust each other; a prefix "
			     "covers those to come.");
	}
	json_decref(reply);
}
