// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "sync/catalog.h"

#include <string.h>

#include "dataplane/ids/backends.h"
#include "dataplane/tables.h"

static int name_order(const void *left, const void *right)
{
	const struct catalog_name *a = left;
	const struct catalog_name *b = right;

	return strcmp(a->service, b->service) ?: a->key ? backend_key_order(a->key, b->key) : 0;
}

/* During a swap it stays as it was, and catalog_has_table() says so. */
static void service_read_fingerprint(struct catalog *catalog, const struct program *program,
				     struct wire_service *service)
{
	const volatile struct hb_service_record *record = &program->services[service->id];
	const uint32_t table = record->table;
	struct table_view view;
	struct error ignored;

	if (table == catalog->tables[service->id] || record->next_table ||
	    table_open(program, service->id, &view, &ignored))
		return;
	if (!record->next_table && record->table == table) {
		service->fingerprint = view.head ? view.head->fingerprint : 0;
		catalog->tables[service->id] = table;
	}
	table_close(&view);
}

/* These two return whether the id now stands for another. */
static bool catalog_refresh_service(struct catalog *catalog, const struct program *program,
				    uint32_t id, uint32_t settings)
{
	struct wire_service *known = &catalog->services[id];
	struct wire_service service = { .fingerprint = known->fingerprint, id, settings };
	bool renamed;

	memcpy(service.name, program->services[id].name, sizeof(service.name) - 1);
	service_read_fingerprint(catalog, program, &service);
	renamed = strcmp(service.name, known->name) != 0;
	if (renamed || service.fingerprint != known->fingerprint || settings != known->settings) {
		*array_push(&catalog->news.services) = *known = service;
		catalog->changes++;
	}
	return renamed;
}

static bool catalog_refresh_backend(struct catalog *catalog, const struct program *program,
				    uint32_t id, uint32_t service)
{
	const struct hb_backend_info *info = &program->globals->backend_info[id];
	const struct wire_backend backend = { info->key, service, id };
	const __u32 *silence = program->globals->terms[id].silence;
	const uint8_t kinds =
		(info->nat ? KIND_SESSION : (KIND_TCP | KIND_UDP) & ~info->untracked) |
		(silence[HB_TABLE_CLIENTS] ? KIND_CLIENT : 0) |
		(silence[HB_TABLE_QUIC_IDS] ? KIND_QUIC_ID : 0);
	const bool renamed = memcmp(&backend, &catalog->backends[id], sizeof(backend)) != 0;

	catalog->former[id] = info->former;
	if (!renamed && kinds == catalog->kinds[id])
		return false;
	catalog->kinds[id] = kinds;
	catalog->epochs[id]++;
	if (renamed)
		*array_push(&catalog->news.backends) = catalog->backends[id] = backend;
	return true;
}

/* For a former id (ids/heirs.h), whose flows go by the name of one of its heirs. */
static uint16_t *estates_list_services(const struct program *program)
{
	uint16_t *services = mem_alloc(HB_BACKEND_IDS, sizeof(*services));

	for (uint32_t id = 1; id < HB_BACKEND_IDS; id++) {
		const struct hb_backend_info *info = &program->globals->backend_info[id];

		if (backend_service(program, id) && info->estate && !info->former)
			services[info->estate % HB_BACKEND_IDS] = backend_service(program, id);
	}
	return services;
}

static bool catalog_refresh_backends(struct catalog *catalog, const struct program *program)
{
	uint16_t *estates = NULL;
	bool renamed = false;

	for (uint32_t id = 1; id < HB_BACKEND_IDS; id++) {
		const struct hb_backend_info *info = &program->globals->backend_info[id];
		uint32_t service = backend_service(program, id);

		if (!service && info->former) {
			estates = estates ?: estates_list_services(program);
			service = estates[info->estate % HB_BACKEND_IDS];
		}
		if (service || catalog->backends[id].service)
			renamed |= catalog_refresh_backend(catalog, program, id, service);
	}
	free(estates);
	return renamed;
}

static void catalog_sort_names(struct catalog *catalog, const struct program *program)
{
	catalog->service_names.count = catalog->backend_names.count = 0;
	for (uint32_t id = 1; id < HB_SERVICE_IDS; id++)
		if (*catalog->services[id].name)
			*array_push(&catalog->service_names) =
				(struct catalog_name){ catalog->services[id].name, NULL, id };
	for (uint32_t id = 1; id < HB_BACKEND_IDS; id++) {
		const struct wire_backend *backend = &catalog->backends[id];

		if (backend->service && !program->globals->backend_info[id].former)
			*array_push(&catalog->backend_names) =
				(struct catalog_name){ catalog->services[backend->service].name,
						       &backend->key, id };
	}
	array_sort(&catalog->service_names, name_order);
	array_sort(&catalog->backend_names, name_order);
}

void catalog_refresh(struct catalog *catalog, const struct program *program,
		     const uint32_t *settings)
{
	/* In this order, since a service has its name before it has backends. */
	bool renamed = catalog_refresh_backends(catalog, program);

	for (uint32_t id = 1; id < HB_SERVICE_IDS; id++)
		if (*program->services[id].name || *catalog->services[id].name)
			renamed |= catalog_refresh_service(catalog, program, id, settings[id]);
	if (!renamed)
		return;
	catalog->renamings++;
	catalog->changes++;
	catalog_sort_names(catalog, program);
}

void catalog_count(struct catalog *catalog, const struct flow_counts *counts)
{
	for (uint32_t id = 0; id < HB_BACKEND_IDS; id++) {
		const uint32_t own =
			catalog->former[id] ? 0 : counts->open[id] - counts->foreign[id];
		const struct wire_count count = { id ? own : counts->unshared, id,
						  counts->ending[id] };

		if (count.flows != catalog->counts[id].flows ||
		    count.ending != catalog->counts[id].ending)
			*array_push(&catalog->news.counts) = catalog->counts[id] = count;
	}
}

void catalog_list(const struct catalog *catalog, struct records *records)
{
	array_for_each(name, &catalog->service_names)
		*array_push(&records->services) = catalog->services[name->id];
	for (uint32_t id = 1; id < HB_BACKEND_IDS; id++)
		if (catalog->backends[id].service)
			*array_push(&records->backends) = catalog->backends[id];
	for (uint32_t id = 0; id < HB_BACKEND_IDS; id++)
		if (catalog->counts[id].flows || catalog->counts[id].ending)
			*array_push(&records->counts) = catalog->counts[id];
}

void catalog_free(struct catalog *catalog)
{
	free(catalog->service_names.items);
	free(catalog->backend_names.items);
	records_free(&catalog->news);
}

uint32_t catalog_find_service(const struct catalog *catalog, const char *name)
{
	const struct catalog_name wanted = { .service = name };
	const struct catalog_name *found =
		array_search(&catalog->service_names, &wanted, name_order);

	return found ? found->id : 0;
}

uint32_t catalog_find_backend(const struct catalog *catalog, const char *service,
			      const struct hb_backend_key *key)
{
	const struct catalog_name wanted = { service, .key = key };
	const struct catalog_name *found =
		array_search(&catalog->backend_names, &wanted, name_order);

	return found ? found->id : 0;
}
