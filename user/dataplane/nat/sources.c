// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/nat/sources.h"

#include <pthread.h>
#include <string.h>

#include "dataplane/ids/backends.h"

#define REPRIEVE_SWEEPS 2

/* Held to give out an id or to free one, since sync does so beside passes and sweeps. */
static pthread_mutex_t naming = PTHREAD_MUTEX_INITIALIZER;

/* The id that has the address, or 0. A free one has no address. */
static uint32_t source_find(const struct hb_nat *nat, const struct hb_addr *address)
{
	for (uint32_t id = 1; id < HB_NAT_SOURCES; id++)
		if (!memcmp(&nat->sources[id].address, address, sizeof(*address)))
			return id;
	return 0;
}

bool nat_source_is_named(const struct program *program, const struct hb_addr *address)
{
	return program && program->sessions.sessions &&
	       source_find(&program->globals->nat, address);
}

void nat_sources_forget(const struct program *program)
{
	memset(program->globals->nat.sources, 0, sizeof(program->globals->nat.sources));
}

/* The id that has the source's address, or a free one that gets it; or 0. */
static uint32_t source_enter(struct hb_nat *nat, const struct hb_nat_source *source, bool is_own)
{
	uint32_t id;

	pthread_mutex_lock(&naming);
	id = source_find(nat, &source->address) ?: source_find(nat, &(struct hb_addr){ 0 });
	if (id) {
		struct hb_nat_source *known = &nat->sources[id];
		struct hb_nat_source entered = is_own || !known->address.family ? *source : *known;

		entered.reprieve = is_own ? known->reprieve : REPRIEVE_SWEEPS;
		if (memcmp(known, &entered, sizeof(entered)) != 0)
			*known = entered;
	}
	pthread_mutex_unlock(&naming);
	return id;
}

uint32_t nat_source_borrow(const struct program *program, const struct hb_addr *address)
{
	return source_enter(&program->globals->nat, &(struct hb_nat_source){ .address = *address },
			    false);
}

int nat_sources_assign(const struct program *program, struct plan *plan, struct error *err)
{
	struct hb_nat *nat = &program->globals->nat;
	uint8_t ids[HB_NAT_SOURCES];

	for (size_t i = 0; i < plan->nat.sources.count; i++) {
		ids[i] = source_enter(nat, &plan->nat.sources.items[i], true);
		if (!ids[i])
			return error_set(err,
					 "NAT would send from more than the limit of %d addresses; "
					 "set nat.source",
					 HB_NAT_SOURCES - 1);
	}
	array_for_each(service, &plan->services)
		array_for_each(backend, &service->backends)
			for (int i = 0; i < backend->path.nat_source_count; i++)
				backend->path.nat_source_ids[i] = ids[backend->path.nat_sources[i]];
	return 0;
}

/* Lists the addresses that replies may come from, and adds the paths' sources to `named`. */
static void backends_survey(const struct program *program, bool *named)
{
	struct hb_nat *nat = &program->globals->nat;
	uint8_t listed[sizeof(nat->has_backend)] = { 0 };

	for (uint32_t id = 1; id < HB_BACKEND_IDS; id++) {
		const struct hb_backend_info *info = &program->globals->backend_info[id];
		const struct hb_addr *address = &info->key.address;
		const struct hb_path *path;

		if (!info->nat || backend_is_free(program, id))
			continue;
		listed[hb_cache_hash(address->word, address->family == HB_IPV6)] = true;
		path = backend_live_path(program, id);
		for (int i = 0; named && i < path->nat_sources; i++)
			named[path->nat.sources[i]] = true;
	}
	/* Stores that change nothing would still take the line from every forwarding CPU. */
	for (size_t i = 0; i < sizeof(listed); i++)
		if (nat->has_backend[i] != listed[i])
			nat->has_backend[i] = listed[i];
}

void nat_sources_free_unnamed(const struct program *program, bool *named)
{
	struct hb_nat *nat = &program->globals->nat;

	backends_survey(program, named);
	pthread_mutex_lock(&naming);
	for (uint32_t id = 1; id < HB_NAT_SOURCES; id++) {
		if (named[id] || !nat->sources[id].address.family)
			continue;
		if (!nat->sources[id].reprieve--)
			nat->sources[id] = (struct hb_nat_source){ 0 };
	}
	pthread_mutex_unlock(&naming);
}

void nat_publish(const struct program *program, const struct plan *plan)
{
	struct hb_nat *nat = &program->globals->nat;

	nat->client_mtu = plan->nat.client_mtu;
	nat->first_local_port = plan->nat.local_ports.first;
	nat->last_local_port = plan->nat.local_ports.last;
	if (program->sessions.sessions)
		backends_survey(program, NULL);
}

uint32_t plan_backend_ports(const struct plan *plan, const struct plan_backend *backend)
{
	uint32_t ports = 0;

	for (int i = 0; i < backend->path.nat_source_count; i++)
		ports += plan->nat.sources.items[backend->path.nat_sources[i]].port_count;
	return ports;
}
