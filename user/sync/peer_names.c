// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "sync/peer_names.h"

#include <string.h>

bool peer_names_add_service(struct peer_names *names, const struct wire_service *service)
{
	struct wire_service *known;

	if (!service->id || service->id >= HB_SERVICE_IDS || service->name[HB_NAME_SIZE - 1] ||
	    (*service->name && !service_name_is_valid(service->name)))
		return false;
	known = &names->services[service->id];
	names->renamings += strcmp(known->name, service->name) != 0;
	names->changes++;
	*known = *service;
	return true;
}

bool peer_names_add_backend(struct peer_names *names, const struct wire_backend *backend)
{
	const uint32_t family = backend->key.address.family;

	if (!backend->id || backend->id >= HB_BACKEND_IDS || backend->service >= HB_SERVICE_IDS ||
	    (backend->service && family != HB_IPV4 && family != HB_IPV6))
		return false;
	if (memcmp(&names->backends[backend->id].told, backend, sizeof(*backend)) != 0)
		names->backends[backend->id] = (struct peer_backend){ .told = *backend };
	names->changes++;
	return true;
}

uint32_t peer_names_resolve(struct peer_names *names, const struct catalog *catalog, uint32_t id,
			    bool open)
{
	struct peer_backend *backend = &names->backends[id % HB_BACKEND_IDS];
	const uint32_t version = names->renamings + catalog->renamings + 1;

	if (!backend->told.service)
		return 0;
	if (backend->looked_up != version) {
		backend->own_id = catalog_find_backend(
			catalog, names->services[backend->told.service].name, &backend->told.key);
		backend->looked_up = version;
	}
	if (open && !backend->own_id && !backend->missed) {
		backend->missed = true;
		names->changes++;
	}
	return backend->own_id;
}

static json_t *names_list_differing(const struct peer_names *names, const struct catalog *catalog)
{
	bool matched[HB_SERVICE_IDS] = { false };
	json_t *differing = json_array();

	for (const struct wire_service *each = names->services;
	     each < names->services + HB_SERVICE_IDS; each++) {
		const uint32_t own = *each->name ? catalog_find_service(catalog, each->name) : 0;

		matched[own] = catalog->services[own].fingerprint == each->fingerprint;
		if (*each->name && !own)
			json_array_append_new(differing, json_string(each->name));
	}
	array_for_each(name, &catalog->service_names)
		if (!matched[name->id])
			json_array_append_new(differing, json_string(name->service));
	if (json_array_size(differing))
		return differing;
	json_decref(differing);
	return NULL;
}

struct names_review peer_names_review(struct peer_names *names, const struct catalog *catalog)
{
	struct names_review review = { .differing = names_list_differing(names, catalog) };

	for (uint32_t id = 1; id < HB_BACKEND_IDS; id++) {
		const struct wire_backend *told = &names->backends[id].told;

		if (!names->backends[id].missed)
			continue;
		if (peer_names_resolve(names, catalog, id, false)) {
			review.refetch = true;
			continue;
		}
		memcpy(review.unknown.service, names->services[told->service].name, HB_NAME_SIZE);
		review.unknown.key = told->key;
	}
	return review;
}
