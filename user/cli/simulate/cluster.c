// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/simulate/cluster.h"

#include <arpa/inet.h>
#include <string.h>

#include "config/config.h"

#define FIRST_ADDED_ADDRESS 0x0aff0001

void cluster_add(struct cluster *cluster, struct hb_backend_key key, uint32_t before,
		 uint32_t after)
{
	*array_push(&cluster->backends) =
		(struct table_backend){ key, before * TABLE_WEIGHT_SCALE };
	*array_push(&cluster->weights_after) = after * TABLE_WEIGHT_SCALE;
	cluster->serving += before > 0;
}

static bool cluster_has(const struct cluster *cluster, const struct hb_backend_key *key)
{
	for (size_t i = 0; i < cluster->backends.count; i++)
		if (backend_key_equal(&cluster->backends.items[i].key, key))
			return true;
	return false;
}

static int cluster_reweight(struct cluster *cluster, const char *text, uint32_t weight,
			    struct error *err)
{
	struct hb_backend_key name;
	bool found = false;

	if (backend_key_parse(text, &name, err))
		return -1;
	for (size_t i = 0; i < cluster->backends.count; i++) {
		if (!backend_key_names(&name, &cluster->backends.items[i].key))
			continue;
		cluster->weights_after.items[i] = weight * TABLE_WEIGHT_SCALE;
		found = true;
	}
	return found ? 0 : error_set(err, "there is no backend %s", text);
}

int cluster_change_add(struct cluster *cluster, const char *text, struct error *err)
{
	struct hb_backend_key key = { .address.family = HB_IPV4 };
	uint32_t count = 1;

	if (strpbrk(text, ".:") ? backend_key_parse(text, &key, err)
				: number_parse(text, 1, SERVICE_BACKENDS_MAX, &count, err))
		return -1;
	if (cluster_has(cluster, &key))
		return error_set(err, "%s is a backend already", text);
	for (uint32_t next = FIRST_ADDED_ADDRESS; count--;) {
		while (!strpbrk(text, ".:") && (!key.address.word[0] || cluster_has(cluster, &key)))
			key.address.word[0] = htonl(next++);
		cluster_add(cluster, key, 0, backend_defaults()->weight);
	}
	return 0;
}

int cluster_change_remove(struct cluster *cluster, const char *text, struct error *err)
{
	uint32_t count;

	if (strpbrk(text, ".:"))
		return cluster_reweight(cluster, text, 0, err);
	if (number_parse(text, 1, SERVICE_BACKENDS_MAX, &count, err))
		return -1;
	for (size_t i = cluster->backends.count; i-- && count;) {
		count -= cluster->weights_after.items[i] > 0;
		cluster->weights_after.items[i] = 0;
	}
	return 0;
}

int cluster_change_reweight(struct cluster *cluster, const char *text, struct error *err)
{
	const char *equals = strchr(text, '=');
	struct short_text address = backend_key_text(&cluster->backends.items[0].key);
	uint32_t weight;

	if (equals)
		snprintf(address.text, sizeof(address.text), "%.*s", (int)(equals - text), text);
	return number_parse(equals ? equals + 1 : text, 0, UINT16_MAX, &weight, err)
		       ?: cluster_reweight(cluster, address.text, weight, err);
}
