// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/dataplane.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "dataplane/backends.h"
#include "dataplane/bpf_util.h"
#include "dataplane/ecmp_groups.h"
#include "dataplane/migrate_v2.h"
#include "dataplane/own_mac_table.h"
#include "dataplane/service_map_build.h"
#include "util/clock.h"
#include "util/text.h"

#define HANDSHAKE_MS 500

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

struct dataplane *dataplane_open(uint32_t program, struct error *err)
{
	struct dataplane *dataplane = mem_alloc(1, sizeof(*dataplane));

	pthread_mutex_init(&dataplane->lock, NULL);
	/* The last daemon may have ended before packets had left what it replaced. */
	dataplane->unsettled = true;
	if (!program || (dataplane->program = program_take_over(program, err)))
		return dataplane;
	dataplane_close(dataplane);
	return NULL;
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
	service_map_release(&dataplane->next_service_map);
	program_close(dataplane->next);
	dataplane->next = NULL;
}

void dataplane_close(struct dataplane *dataplane)
{
	if (!dataplane)
		return;
	dataplane_abandon(dataplane);
	service_map_release(&dataplane->service_map);
	program_close(dataplane->program);
	free(dataplane);
}

static const struct program *dataplane_target(const struct dataplane *dataplane)
{
	return dataplane->next ?: dataplane->program;
}

static uint32_t plan_buckets(const struct plan *plan)
{
	return 2 * howmany((uint64_t)plan->flows * HB_ENTRIES_PER_FLOW, HB_SET_ENTRIES);
}

bool dataplane_defers_resize(const struct dataplane *dataplane, const struct plan *plan)
{
	return dataplane->program && dataplane->program->config.old_buckets &&
	       dataplane->program->config.buckets != plan_buckets(plan);
}

static int dataplane_fit_program(struct dataplane *dataplane, const struct plan *plan,
				 struct error *err)
{
	const struct program *now = dataplane->program;
	struct program_sizes sizes = {
		.buckets = plan_buckets(plan),
		.service_map_slots = MAX(service_map_slots_needed(plan),
					 now ? program_sizes(now).service_map_slots : 0),
		.keep_old_flows = now && !flow_table_is_empty(&now->old_flows),
	};

	/* There is room for one old table, so a second resize waits until the first has ended. */
	if (sizes.keep_old_flows)
		sizes.buckets = now->config.buckets;
	if (now && program_has_sizes(now, &sizes))
		return 0;
	dataplane->next = program_load(now, &sizes, err);
	return dataplane->next ? 0 : -1;
}

static void services_assign(const struct hb_service_record *records, struct plan *plan)
{
	uint32_t unused = 0;

	for (uint32_t id = 1; id < HB_SERVICE_IDS; id++) {
		struct plan_service *service =
			*records[id].name
				? array_search(&plan->services, records[id].name, text_order)
				: NULL;

		if (service)
			service->id = id;
	}
	array_for_each(service, &plan->services)
		while (!service->id && ++unused < HB_SERVICE_IDS)
			service->id = *records[unused].name ? 0 : unused;
}

static int dataplane_assign(struct dataplane *dataplane, struct plan *plan, struct error *err)
{
	const struct program *program = dataplane_target(dataplane);
	struct flow_counts *flow_counts;
	int result;

	services_assign(program->services, plan);
	ecmp_groups_assign(program, plan);
	if (backends_assign(program, plan) && !backends_resume_tracking(program, plan))
		return 0;
	flow_counts = mem_alloc(1, sizeof(*flow_counts));
	/* Not by `next`, which would take entries away from the program that is attached. */
	result = flows_sweep(dataplane->program ?: program, flow_counts, err);
	free(flow_counts);
	if (!result && !backends_assign(program, plan))
		return error_set(err,
				 "more than the limit of %d backends, counting those that are on "
				 "their way out; remove some first",
				 HB_BACKEND_IDS - 1);
	return result;
}

static int dataplane_stage_service_map(struct dataplane *dataplane, const struct plan *plan,
				       struct error *err)
{
	uint32_t slots = program_sizes(dataplane_target(dataplane)).service_map_slots;
	struct service_map *next = &dataplane->next_service_map;

	*next = (struct service_map){ service_map_build(plan, slots), slots, .fd = -1 };
	if (!dataplane->next && dataplane->service_map.content &&
	    dataplane->program->has_service_map &&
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
	if (dataplane_fit_program(dataplane, plan, err) || dataplane_assign(dataplane, plan, err))
		return -1;
	return dataplane_stage_service_map(dataplane, plan, err);
}

int dataplane_stage(struct dataplane *dataplane, const struct plan_service *service,
		    const uint16_t *indexes, struct error *err)
{
	return table_stage(dataplane_target(dataplane), service, indexes, &dataplane->staging, err);
}

/*
 * Packets of the slots that have been marked now write the flow table at once. Earlier ones must be
 * in it too before those slots move, or their flows would follow the new table.
 */
static int dataplane_prepare_move(const struct dataplane *dataplane, struct error *err)
{
	int flags = program_flush_logs(dataplane->program, err);

	if (flags > 0 && flags & HB_FLUSH_LOGGING)
		flags = packets_await(dataplane->program, err)
				?: program_flush_logs(dataplane->program, err);
	/* A SYN that was left untracked is in no log. Its ACK makes the entry. */
	if (flags > 0 && flags & HB_FLUSH_FLOODED)
		clock_sleep_ms(HANDSHAKE_MS);
	return flags < 0 ? -1 : 0;
}

/* Installing the same one again serves to wait for the packets in flight. */
static int service_map_install(const struct program *program, const struct service_map *map,
			       struct error *err)
{
	struct swap swap = { MAP_SERVICE_MAP, 0, map->fd };

	return swaps_apply(program, &(struct swaps){ &swap, 1 }, err);
}

static int dataplane_commit_service_map(struct dataplane *dataplane, struct error *err)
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
	return 0;
}

int dataplane_commit(struct dataplane *dataplane, struct plan *plan, struct error *err)
{
	/* By the program that is attached, whose flow table `next` may not share. */
	if (dataplane->staging.slots_move && dataplane_prepare_move(dataplane, err))
		return -1;
	if (dataplane->next) {
		pthread_mutex_lock(&dataplane->lock);
		program_close(dataplane->program);
		dataplane->program = dataplane->next;
		pthread_mutex_unlock(&dataplane->lock);
		dataplane->next = NULL;
		dataplane->unsettled = true;
	}
	array_for_each(service, &plan->services)
		memcpy(dataplane->program->services[service->id].name, service->name, HB_NAME_SIZE);
	own_macs_add(&dataplane->program->globals->own_macs, plan->own_macs.items,
		     plan->own_macs.count);
	dataplane->unsettled |= backends_publish(dataplane->program, plan);
	if (staging_apply(dataplane->program, &dataplane->staging, err))
		return -1;
	dataplane->tables_swapped += dataplane->staging.installs.count;
	staging_clear(&dataplane->staging);
	/* A program that has one keeps its VIPs and ports until attaching has succeeded. */
	return dataplane->program->has_service_map ? 0
						   : dataplane_commit_service_map(dataplane, err);
}

static bool service_is_gone(const struct hb_service_record *record, const struct plan *plan)
{
	return *record->name && !array_search(&plan->services, record->name, text_order);
}

int dataplane_retire(struct dataplane *dataplane, struct plan *plan, struct error *err)
{
	struct hb_service_record *records = dataplane->program->services;
	struct hb_own_macs *own_macs = &dataplane->program->globals->own_macs;

	if (dataplane->next_service_map.content && dataplane_commit_service_map(dataplane, err))
		return -1;
	if (!dataplane->has_service_cache)
		service_cache_fill(&dataplane->program->globals->service_cache, plan);
	dataplane->has_service_cache = true;
	own_macs_remove_others(own_macs, plan->own_macs.items, plan->own_macs.count);
	plan->unplaced_macs = own_macs_add(own_macs, plan->own_macs.items, plan->own_macs.count);
	backends_end_tracking(dataplane->program, plan);
	dataplane->unsettled |= backends_retire_others(dataplane->program, plan);
	for (uint32_t id = 1; id < HB_SERVICE_IDS; id++)
		if (service_is_gone(&records[id], plan) &&
		    table_stage_removal(dataplane->program, id, &dataplane->staging, err))
			return -1;
	if ((dataplane->unsettled &&
	     service_map_install(dataplane->program, &dataplane->service_map, err)) ||
	    staging_apply(dataplane->program, &dataplane->staging, err))
		return -1;
	array_for_each(swap, &dataplane->staging.removals)
		records[swap->key] = (struct hb_service_record){ 0 };
	dataplane->unsettled = false;
	staging_clear(&dataplane->staging);
	return 0;
}
