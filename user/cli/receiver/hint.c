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

static void print_receiver(const json_t *service)
{
	long long port = field_number(service, "tunnel_port");
	bool second_chance = json_is_true(json_object_get(service, "second_chance"));
	const json_t *backend;
	size_t i;

	printf("\nOn each backend, with the name of its interface, run:\n  halbach receiver add "
	       "--dev eth0");
	print_each("vip", json_object_get(service, "vips"));
	print_each("from", json_object_get(service, "sources"));
	if (second_chance)
		json_array_foreach(json_object_get(service, "backends"), i, backend)
			printf(" --from %s", field_text(backend, "address"));
	if (port != service_defaults()->tunnel_port)
		printf(" --tunnel-port %lld", port);
	putchar('\n');
	if (second_chance)
		puts("Under second chance all backends must trust each other; a prefix covers "
		     "those to come.");
}

static void print_return_route(const json_t *service)
{
	char *sources = field_list(service, "sources");

	if (*sources)
		printf("\nEach backend must route its replies through this balancer (%s).\n",
		       sources);
	free(sources);
}

void hint_receiver(struct invocation *call, const char *service)
{
	json_t *reply = call->json ? NULL
				   : client_call(call, (struct api_call){ "GET", "services/*",
									  .service = service });

	if (!strcmp(field_text(reply, "forward"), "dnat"))
		print_return_route(reply);
	else if (!field_is_nat(reply) && json_array_size(json_object_get(reply, "backends")))
		print_receiver(reply);
	json_decref(reply);
}
