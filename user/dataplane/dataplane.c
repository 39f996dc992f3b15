// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/dataplane.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dataplane/ids/backends.h"
#include "dataplane/bpf_util.h"
#include "dataplane/ecmp_groups.h"
#include "dataplane/exceptions.h"
#include "dataplane/ids/heirs.h"
#include "dataplane/ids/service_ids.h"
#include "dataplane/migrate_v2.h"
#include "dataplane/nat/sessions.h"
#include "dataplane/nat/sources.h"
#include "dataplane/own_mac_table.h"
#include "dataplane/policies/affinities.h"
#include "dataplane/policies/loads.h"
#include "dataplane/policies/server_ids.h"
#include "dataplane/service_map_build.h"
#include "dataplane/sizing.h"
#include "dataplane/sync/flow_notes.h"
#include "util/text.h"

/* Loads this release's program over the maps, with the sizes that they have. */
static struct program *program_take_over_layout(uint32_t id, struct error *err)
{
	struct program *running = program_adopt(id, err);
	struct program_sizes sizes;
	struct program *program;

	if (!running)
		return NULL;
	sizes = program_sizes(running);
	program = program_load(running, &sizes, err);
	program_close(running);
	return program;
}

static struct program *program_take_over(uint32_t id, struct error *err)
{
	int fd = bpf_prog_get_fd_by_id(id);
	struct program *program = NULL;
	struct hb_config config;

	if (fd < 0) {
		error_format(err, "cannot open XDP program %u: %m", id);
		return NULL;
	}
	if (!program_read_config(fd, &config, err))
		program = config.layout == MIGRATED_LAYOUT ? migrate_v2(fd, err)
							   : program_take_over_layout(id, err);
	close(fd);
	return program;
}

/* What the last daemon's service map says. */
static void dataplane_recall(struct dataplane *dataplane)
{
	const struct program *program = dataplane->program;
	struct hb_service_map *map;
	uint32_t slots;
	uint32_t id;
	int fd;

	if (!program->has_service_map ||
	    bpf_map_lookup_elem(program->maps[MAP_SERVICE_MAP], &(uint32_t){ 0 }, &id) ||
	    (fd = bpf_map_get_fd_by_id(id)) < 0)
		return;
	slots = program_sizes(program).service_map_slots;
	map = mem_alloc(HB_SERVICE_MAP_SIZE(slots), 1);
	bpf_map_lookup_elem(fd, &(uint32_t){ 0 }, map);
	dataplane->owners = service_ids_read(map, slots);
	for (uint32_t slot = 0; slot < slots; slot++) {
		const struct hb_vip *vip = &map->slots[slot].vip;
		struct hb_addr address = { .family = vip->family };

		memcpy(address.word, vip->word, sizeof(address.word));
		if (vip->link)
			*array_push(&dataplane->answered_vips) = address;
	}
	free(map);
	close(fd);
}

struct dataplane *dataplane_open(uint32_t program, struct error *err)
{
	struct dataplane *dataplane = mem_alloc(1, sizeof(*dataplane));

	pthread_mutex_init(&dataplane->lock, NULL);
	/* The last daemon may have ended before packets had left what it replaced. */
	dataplane->unsettled = true;
	if (!program)
		return dataplane;
	dataplane->program = program_take_over(program, err);
	if (!dataplane->program) {
		dataplane_close(dataplane);
		return NULL;
	}
	dataplane_recall(dataplane);
	return dataplane;
}

static void service_map_release(struct service_map *map)
{
	if (map->content && map->fd >= 0)
		close(map->fd);
	free(map->content);
	map->content = NULL;
}

void dataplane_abandon(struct dataplane *dataplane)
{
	staging_clear(&dataplane->staging);
	staged_filters_clear(&dataplane->filters);
	service_map_release(&dataplane->next_service_map);
	program_close(dataplane->spare);
	dataplane->spare = NULL;
}

void dataplane_close(struct dataplane *dataplane)
{
	if (!dataplane)
		return;
	dataplane_abandon(dataplane);
	service_map_release(&dataplane->service_map);
	program_close(dataplane->program);
	free(dataplane->owners.items);
	free(dataplane->answered_vips.items);
	free(dataplane);
}

static const struct program *dataplane_target(const struct dataplane *dataplane)
{
	return dataplane->spare ?: dataplane->program;
}

int dataplane_sweep(struct dataplane *dataplane, struct flow_counts *counts, struct error *err)
{
	struct load_marks *marks = loads_mark(dataplane_target(dataplane));
	/* Not by the spare, which would take entries away from the program that is attached. */
	const int result = flows_sweep(dataplane->program ?: dataplane->spare, &dataplane->writing,
				       counts, err);

	loads_correct(dataplane_target(dataplane), marks, result ? NULL : counts);
	return result;
}

/* Until a sweep, every backend would seem to have no connections. */
static bool dataplane_begins_counting(const struct dataplane *dataplane)
{
	return dataplane->program && dataplane->spare &&
	       !dataplane->program->policy_tables[HB_TABLE_LOADS] &&
	       dataplane->spare->policy_tables[HB_TABLE_LOADS];
}

/* Some ids take one sweep to be let go, and another to be freed. */
static int dataplane_assign_backends(struct dataplane *dataplane,
				     const struct successions *successions, struct plan *plan,
				     struct error *err)
{
	const struct program *program = dataplane_target(dataplane);
	bool fits = backends_assign(program, successions, plan);
	struct flow_counts *counts;
	int result;

	if (fits && !backends_resume_tracking(program, plan) &&
	    !dataplane_begins_counting(dataplane))
		return 0;
	counts = mem_alloc(1, sizeof(*counts));
	result = dataplane_sweep(dataplane, counts, err);
	if (!result && !fits)
		result = dataplane_sweep(dataplane, counts, err);
	free(counts);
	if (!result && !backends_assign(program, successions, plan))
		return error_set(err,
				 "more than the limit of %d backends, counting those that are on "
				 "their way out; remove some first",
				 HB_BACKEND_IDS - 1);
	return result;
}

/* An inherited flow may disagree with its new table, and may still be in a log of its old one. */
static void dataplane_mark_inherited(struct dataplane *dataplane,
				     const struct successions *successions, const struct plan *plan)
{
	struct hb_exceptions *exceptions = &dataplane_target(dataplane)->globals->exceptions;

	array_for_each(each, successions) {
		if (each->from == plan->services.items[each->to].id)
			continue;
		exceptions_mark_service(exceptions, each->from);
		exceptions_mark_service(exceptions, plan->services.items[each->to].id);
		dataplane->staging.slots_move = true;
	}
	array_for_each(bequest, &plan->bequests)
		exceptions_mark_backend(exceptions, bequest->former);
}

int dataplane_try_ids(struct dataplane *dataplane, struct plan *plan, struct error *err)
{
	struct successions successions =
		service_ids_assign(dataplane->program, &dataplane->owners, plan);
	int result = dataplane_assign_backends(dataplane, &successions, plan, err);

	free(successions.items);
	return result;
}

static int dataplane_assign(struct dataplane *dataplane, struct plan *plan, struct error *err)
{
	const struct program *program = dataplane_target(dataplane);
	struct successions successions = service_ids_assign(program, &dataplane->owners, plan);
	int result;

	ecmp_groups_assign(program, plan);
	if (plan->nat.sessions && dataplane->program && !dataplane->program->sessions.sessions)
		nat_sources_forget(dataplane->program);
	/* In this order, since a sweep frees the sources that no published path names. */
	result = dataplane_assign_backends(dataplane, &successions, plan, err)
			 ?: nat_sources_assign(program, plan, err);
	if (!result)
		dataplane_mark_inherited(dataplane, &successions, plan);
	free(successions.items);
	return result;
}

static int dataplane_stage_service_map(struct dataplane *dataplane, const struct plan *plan,
				       struct error *err)
{
	uint32_t slots = program_sizes(dataplane_target(dataplane)).service_map_slots;
	struct service_map *next = &dataplane->next_service_map;

	*next = (struct service_map){ service_map_build(plan, slots), slots, .fd = -1 };
	if (!dataplane->spare && dataplane->service_map.content &&
	    dataplane->service_map.slots == slots && dataplane->program->has_service_map &&
	    !memcmp(next->content, dataplane->service_map.content, HB_SERVICE_MAP_SIZE(slots))) {
		service_map_release(next);
		return 0;
	}
	next->fd = service_map_create(slots, err);
	if (next->fd < 0)
		return -1;
	if (bpf_map_update_elem(next->fd, &(uint32_t){ 0 }, next->content, BPF_ANY))
		return error_set(err, "cannot fill the map of VIPs and ports: %m");
	return 0;
}

int dataplane_begin(struct dataplane *dataplane, struct plan *plan, struct error *err)
{
	if (sizing_fit_program(&dataplane->spare, dataplane->program, plan, err) ||
	    dataplane_assign(dataplane, plan, err) ||
	    filters_stage(dataplane_target(dataplane), plan, &dataplane->filters, err))
		return -1;
	if (dataplane->spare && dataplane->program)
		affinities_move(dataplane->spare, dataplane->program);
	return dataplane_stage_service_map(dataplane, plan, err);
}

int dataplane_stage(struct dataplane *dataplane, const struct plan_service *service,
		    const uint16_t *indexes, struct staging *staging, struct error *err)
{
	return table_stage(dataplane->program ?: dataplane->spare, service, indexes, staging, err);
}

/* Installing the same one again serves to wait for the packets in flight. */
static int service_map_install(const struct program *program, const struct service_map *map,
			       struct error *err)
{
	struct swap swap = { MAP_SERVICE_MAP, 0, map->fd };

	return swaps_apply(program, &(struct swaps){ &swap, 1 }, err);
}

static int dataplane_commit_service_map(struct dataplane *dataplane, const struct plan *plan,
					struct error *err)
{
	service_cache_clear(&dataplane->program->globals->service_cache);
	dataplane->has_service_cache = false;
	if (service_map_install(dataplane->program, &dataplane->next_service_map, err))
		return -1;
	pthread_mutex_lock(&dataplane->lock);
	service_map_release(&dataplane->service_map);
	dataplane->service_map = dataplane->next_service_map;
	pthread_mutex_unlock(&dataplane->lock);
	dataplane->next_service_map.content = NULL;
	dataplane->program->has_service_map = true;
	free(dataplane->owners.items);
	dataplane->owners = service_ids_planned(plan);
	return 0;
}

int dataplane_commit_filters(struct dataplane *dataplane, struct error *err)
{
	return filters_install(dataplane_target(dataplane), &dataplane->filters.early, err);
}

int dataplane_commit_backends(struct dataplane *dataplane, struct plan *plan, struct error *err)
{
	if (!dataplane->program)
		dataplane_switch_program(dataplane);
	array_for_each(service, &plan->services)
		memcpy(dataplane->program->services[service->id].name, service->name, HB_NAME_SIZE);
	own_macs_add(&dataplane->program->globals->own_macs, plan->own_macs.items,
		     plan->own_macs.count);
	dataplane->unsettled |= backends_publish(dataplane->program, plan);
	nat_publish(dataplane_target(dataplane), plan);
	affinities_bequeath(dataplane_target(dataplane), plan);
	return heirs_publish(dataplane->program, plan, err)
		       ?: server_ids_publish(dataplane->program, plan, err);
}

int dataplane_commit_tables(struct dataplane *dataplane, struct staging *staging, struct error *err)
{
	struct staging part = staging_split(staging);
	int result = staging_apply(dataplane->program, &part, err);

	if (!result)
		dataplane->tables_swapped += part.installs.count;
	staging_clear(&part);
	return result;
}

void dataplane_switch_program(struct dataplane *dataplane)
{
	struct program *program = dataplane->program;

	pthread_mutex_lock(&dataplane->lock);
	dataplane->program = dataplane->spare;
	pthread_mutex_unlock(&dataplane->lock);
	dataplane->spare = program;
	dataplane->unsettled = true;
}

int dataplane_commit_program(struct dataplane *dataplane, const struct plan *plan,
			     struct error *err)
{
	struct hb_exceptions *exceptions = &dataplane->program->globals->exceptions;

	/* The filter may lack the new fingerprints of the last entries that were carried over. */
	if (dataplane->spare && dataplane->program->config.rekeying)
		exceptions_mark_rows(exceptions, exceptions->marked_rows);
	if (dataplane->spare)
		dataplane_switch_program(dataplane);
	/* A program that has one keeps its VIPs and ports until attaching has succeeded. */
	return dataplane->program->has_service_map
		       ? 0
		       : dataplane_commit_service_map(dataplane, plan, err);
}

static int dataplane_stage_removals(struct dataplane *dataplane, const struct plan *plan,
				    struct error *err)
{
	bool planned[HB_SERVICE_IDS] = { false };

	array_for_each(service, &plan->services)
		planned[service->id] = true;
	for (uint32_t id = 1; id < HB_SERVICE_IDS; id++)
		if (*dataplane->program->services[id].name && !planned[id] &&
		    table_stage_removal(dataplane->program, id, &dataplane->staging, err))
			return -1;
	return 0;
}

int dataplane_retire(struct dataplane *dataplane, struct plan *plan, struct error *err)
{
	struct hb_own_macs *own_macs = &dataplane->program->globals->own_macs;
	const struct program *spare = dataplane->spare;

	if (dataplane->next_service_map.content &&
	    dataplane_commit_service_map(dataplane, plan, err))
		return -1;
	if (filters_install(dataplane->program, &dataplane->filters.late, err))
		return -1;
	if (!dataplane->has_service_cache)
		service_cache_fill(&dataplane->program->globals->service_cache, plan);
	dataplane->has_service_cache = true;
	own_macs_remove_others(own_macs, plan->own_macs.items, plan->own_macs.count);
	plan->unplaced_macs = own_macs_add(own_macs, plan->own_macs.items, plan->own_macs.count);
	backends_end_tracking(dataplane->program, plan);
	dataplane->unsettled |= backends_retire_others(dataplane->program, plan);
	if (dataplane->unsettled &&
	    service_map_install(dataplane->program, &dataplane->service_map, err))
		return -1;
	dataplane->unsettled = false;
	if (spare && dataplane->program->config.old_nat.slots &&
	    spare->config.nat.sessions_id == dataplane->program->config.old_nat.sessions_id)
		sessions_catch_up(dataplane->program, &spare->old_sessions);
	return 0;
}

void dataplane_pass_on_flows(struct dataplane *dataplane)
{
	const struct program *program = dataplane->program;
	const struct program *before = dataplane->spare;
	struct error ignored;

	if (!before)
		return;
	affinities_move(program, before);
	if (program->config.rekeying)
		program_flush_logs(before, &ignored);
	if (before->config.incarnation != program->config.incarnation)
		flows_drop_foreign(&before->flows);
	else if (before->config.flows_id != program->config.flows_id)
		flows_move_noted(program, &before->flows);
}

int dataplane_remove_tables(struct dataplane *dataplane, const struct plan *plan, struct error *err)
{
	if (filters_remove_others(dataplane->program, plan, err) ||
	    dataplane_stage_removals(dataplane, plan, err) ||
	    staging_apply(dataplane->program, &dataplane->staging, err))
		return -1;
	array_for_each(swap, &dataplane->staging.removals)
		dataplane->program->services[swap->key] = (struct hb_service_record){ 0 };
	staging_clear(&dataplane->staging);
	return 0;
}
