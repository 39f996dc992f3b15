// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "receiver/arguments.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "receiver_maps.h"

#define MTU_MIN 576

const char *const receiver_flags[] = { "vip", "from", "tunnel-port", "mtu", NULL };

static int value_parse(struct receiver_config *config, const char *flag, const char *value,
		       struct error *err)
{
	struct receiver_source *source;

	if (!strcmp(flag, "vip"))
		return addr_parse_unicast(value, array_push(&config->vips), err);
	if (!strcmp(flag, "tunnel-port"))
		return number_parse(value, 1, UINT16_MAX, array_push(&config->ports), err);
	if (!strcmp(flag, "mtu"))
		return number_parse(value, MTU_MIN, UINT16_MAX, &config->mtu, err);
	if (strcmp(flag, "from") != 0)
		return error_set(err, "there is no such flag");
	source = array_push(&config->sources);
	return addr_parse_prefix(value, &source->prefix, &source->length, err);
}

int receiver_argument_parse(struct receiver_config *config, const char *flag, const char *value,
			    struct error *err)
{
	return value_parse(config, flag, value, err) ? error_prefix(err, "--%.64s", flag) : 0;
}

int receiver_check_limits(const struct receiver_config *config, struct error *err)
{
	const size_t counts[] = { config->vips.count, config->sources.count, config->ports.count };
	static const size_t limits[] = { RECEIVER_VIPS_MAX, RECEIVER_SOURCES_MAX, RX_PORTS_MAX };

	for (size_t i = 0; i < ARRAY_SIZE(limits); i++)
		if (counts[i] > limits[i])
			return error_set(err, "--%s: more than the limit of %zu", receiver_flags[i],
					 limits[i]);
	return 0;
}

char *receiver_arguments(const struct receiver_config *config)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		abort();
	array_for_each(vip, &config->vips)
		fprintf(out, " --vip %s", addr_text(vip).text);
	array_for_each(source, &config->sources)
		fprintf(out, " --from %s", receiver_source_text(source).text);
	array_for_each(port, &config->ports)
		fprintf(out, " --tunnel-port %u", *port);
	if (config->mtu)
		fprintf(out, " --mtu %u", config->mtu);
	fclose(out);
	return text;
}
