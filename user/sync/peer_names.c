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
	struct peer_backend *known;

	if (!backend->id || backend->id >= HB_BACKEND_IDS || backend->service >= HB_SERVICE_IDS ||
	    (backend->service && family != HB_IPV4 && family != HB_IPV6))
		return false;
	known = &names->backends[backend->id];
	if (memcmp(&known->told, backend, sizeof(*backend)) != 0) {
		names->cut_short |= !backend->service && (known->count.flows || known->uncounted);
		/* A count goes by the id alone, and holds until the next. */
		*known = (struct peer_backend){ *backend, .count = known->count };
	}
	names->changes++;
	return true;
}

bool peer_names_add_count(struct peer_names *names, const struct wire_count *count)
{
	struct peer_backend *backend;

	if (count->backend >= HB_BACKEND_IDS)
		return false;
	backend = &names->backends[count->backend];
	names->changes += backend->missed && !backend->count.flows != !count->flows;
	backend->count = *count;
	backend->uncounted = false;
	return true;
}

static uint32_t backend_look_up(struct peer_backend *backend, const struct peer_names *names,
				const struct catalog *catalog)
{
	const uint32_t version = names->renamings + catalog->renamings + 1;

	if (backend->told.service && backend->looked_up != version) {
		backend->own_id = catalog_find_backend(
			catalog, names->services[backend->told.service].name, &backend->told.key);
		backend->looked_up = version;
	}
	return backend->own_id;
}

uint32_t peer_names_resolve(struct peer_names *names, const struct catalog *catalog, uint32_t id,
			    enum flow_kind kind, bool open)
{
	struct peer_backend *backend = &names->backends[id % HB_BACKEND_IDS];
	const uint32_t own = backend_look_up(backend, names, catalog);

	if (catalog->kinds[own] & kind) {
		if (!backend->taken) {
			backend->taken_id = own;
			backend->taken_epoch = catalog->epochs[own];
		}
		backend->taken |= kind;
		backend->uncounted |= open;
		return own;
	}
	if (backend->told.service) {
		names->changes += !(backend->passed_over & kind) || (open && !backend->missed);
		backend->passed_over |= kind;
		backend->missed |= open;
	}
	return 0;
}

void peer_names_count(struct peer_names *names, const struct catalog *catalog,
		      struct peer_counts *counts)
{
	for (struct peer_backend *backend = names->backends + 1;
	     backend < names->backends + HB_BACKEND_IDS; backend++) {
		if (!backend->count.flows && !backend->count.ending)
			continue;
		counts->open[backend_look_up(backend, names, catalog)] += backend->count.flows;
		counts->ending[backend->own_id] |= backend->count.ending != 0;
	}
}

static json_t *names_list_differing(const struct peer_names *names, const struct catalog *catalog)
{
	bool matched[HB_SERVICE_IDS] = { false };
	json_t *differing = json_array();

	for (const struct wire_service *each = names->services;
	     each < names->services + HB_SERVICE_IDS; each++) {
		const uint32_t own = *each->name ? catalog_find_service(catalog, each->name) : 0;

		matched[own] = catalog->services[own].fingerprint == each->fingerprint &&
			       catalog->services[own].settings == each->settings;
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
	struct names_review review = { names_list_differing(names, catalog),
				       .refetch = names->cut_short };

	for (uint32_t id = 1; id < HB_BACKEND_IDS; id++) {
		struct peer_backend *backend = &names->backends[id];

		/* They have gone with this balancer's backend, or when it stopped tracking them. */
		if (backend->taken && backend->taken_epoch != catalog->epochs[backend->taken_id]) {
			backend->passed_over |= backend->taken;
			backend->missed = true;
			backend->taken = 0;
		}
		if (!backend->passed_over)
			continue;
		if (catalog->kinds[backend_look_up(backend, names, catalog)] &
		    backend->passed_over) {
			review.refetch = true;
		} else if (backend->missed && backend->count.flows) {
			memcpy(review.unknown.service, names->services[backend->told.service].name,
			       HB_NAME_SIZE);
			review.unknown.key = backend->told.key;
		}
	}
	return review;
}
