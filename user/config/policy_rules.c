// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "config/policy_rules.h"

#include <stdlib.h>

struct named_id {
	struct server_id id;
	const struct hb_backend_key *backend;
};

static int server_ids_validate(const struct service *service, struct config_error *error)
{
	ARRAY(struct named_id) ids = { 0 };
	int result = 0;

	array_for_each(backend, &service->backends)
		if (backend->server_id.length)
			*array_push(&ids) = (struct named_id){ backend->server_id, &backend->key };
	array_sort(&ids, server_id_order);
	for (size_t i = 1; i < ids.count && !result; i++) {
		const struct named_id *a = &ids.items[i - 1];

		if (server_ids_clash(&a[0].id, &a[1].id))
			result = config_refuse(
				error, service->name, "backends",
				"server_id: a connection id could name both %s (%s) and %s "
				"(%s); give each its own, and none that begins with another",
				backend_key_text(a[0].backend).text, server_id_text(&a[0].id).text,
				backend_key_text(a[1].backend).text, server_id_text(&a[1].id).text);
	}
	free(ids.items);
	return result;
}

static bool service_tracks(const struct service *service, uint32_t protocols)
{
	if (service->tracking == TRACKING_TCP)
		protocols &= ~(1U << PROTOCOL_TCP);
	return service->tracking == TRACKING_ON || !(service->protocols & protocols);
}

int policy_validate_service(const struct service *service, struct config_error *error)
{
	const bool counts = service->balance == BALANCE_LEAST_CONNECTIONS;
	const uint32_t udp = 1U << PROTOCOL_UDP;

	if (service->second_chance && (counts || service->persist_ms))
		return config_refuse(
			error, service->name, "second_chance",
			"second_chance: hops follow the table, so they would not find the "
			"connections that %s places; use sync instead",
			counts ? "least-connections" : "persist");
	if (counts && !service_tracks(service, service->protocols))
		return config_refuse(
			error, service->name, "balance",
			"balance: least-connections counts tracked flows, so tracking must "
			"be true");
	if (counts && service->hash == HASH_SOURCE)
		return config_refuse(error, service->name, "hash",
				     "hash: least-connections places each flow by itself, so hash: "
				     "source would not keep a client together; use persist");
	if (service->quic && !(service->protocols & udp))
		return config_refuse(error, service->name, "quic", "quic: add udp to protocols");
	if ((service->quic || service->rate_limit.count) && !service_tracks(service, udp))
		return config_refuse(
			error, service->name, "tracking",
			"tracking: %s must know which UDP flows are new, so tracking must be "
			"true",
			service->quic ? "quic" : "rate_limit");
	return server_ids_validate(service, error);
}

int policy_validate_prefixes(const struct config *config, struct config_error *error)
{
	size_t count = config->access.allow.count + config->access.deny.count;

	array_for_each(service, &config->services) {
		count += service->access.allow.count + service->access.deny.count;
		if (count > PREFIXES_MAX)
			return config_refuse(
				error, service->name, service->access.deny.count ? "deny" : "allow",
				"more than the limit of %d prefixes in all lists; put what "
				"services share into the global allow and deny",
				PREFIXES_MAX);
	}
	return 0;
}
