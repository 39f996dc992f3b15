// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Loads a new program, over the maps that it can take from the one before. */
#include "dataplane/program.h"

#include <sodium.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "capture_maps.h"
#include "dataplane/bpf_util.h"
#include "detour.h"
#include "halbach.skel.h"
#include "service_map.h"
#include "slow_path_maps.h"

#define MAP_IN_OBJECT(constant, name) object->maps.name,

/* Not by name: libbpf gives a map that is taken over the name that it has in the kernel. */
static struct bpf_map *object_map(const struct halbach_bpf *object, enum program_map map)
{
	struct bpf_map *const maps[MAP_COUNT] = { PROGRAM_MAPS(MAP_IN_OBJECT) };

	return maps[map];
}

static int program_inherit_map(struct program *program, enum program_map map, int fd,
			       struct error *err)
{
	if (bpf_map__reuse_fd(object_map(program->object, map), fd))
		return error_set(err, "cannot take over the map %s: %m", program_map_names[map]);
	return 0;
}

static int program_create_flows(struct program *program, struct error *err)
{
	int fd = array_create(program_map_names[MAP_FLOWS], sizeof(struct hb_flow_set),
			      program->config.buckets / 2, BPF_F_MMAPABLE, err);
	int result;

	if (fd < 0)
		return -1;
	program->config.flows_id = map_id(fd);
	result = program_inherit_map(program, MAP_FLOWS, fd, err);
	close(fd);
	return result;
}

/* Two maps that follow each other in the list. */
static int program_inherit_pair(struct program *program, enum program_map first, const int *fds,
				struct error *err)
{
	return program_inherit_map(program, first, fds[0], err)
		       ?: program_inherit_map(program, first + 1, fds[1], err);
}

static int program_create_sessions(struct program *program, const struct program_sizes *sizes,
				   struct error *err)
{
	int fds[2];
	int result;

	if (session_table_create(
		    &program->config.nat, sizes->sessions,
		    sizes->adopt_old_sessions ? HB_SESSION_REACH_MAX : HB_SESSION_REACH, fds, err))
		return -1;
	result = program_inherit_pair(program, MAP_SESSIONS, fds, err);
	close(fds[0]);
	close(fds[1]);
	return result;
}

static int program_fit_nat(struct program *program, const struct program *previous,
			   const struct program_sizes *sizes, struct error *err)
{
	struct hb_config *config = &program->config;

	if (!sizes->sessions.capacity)
		return 0;
	if (!previous || !previous->config.nat.slots) {
		bpf_map__set_max_entries(program->object->maps.hb_replies, HB_BACKEND_IDS);
		bpf_map__set_max_entries(program->object->maps.hb_detours, HB_DETOUR_DEVICES);
		return program_create_sessions(program, sizes, err);
	}
	if (program_inherit_pair(program, MAP_REPLIES, &previous->maps[MAP_REPLIES], err))
		return -1;
	if (!session_room_equal(sizes->sessions, program_sizes(previous).sessions)) {
		config->old_nat = previous->config.nat;
		return program_inherit_pair(program, MAP_OLD_SESSIONS,
					    &previous->maps[MAP_SESSIONS], err)
			       ?: program_create_sessions(program, sizes, err);
	}
	config->nat = previous->config.nat;
	if (sizes->keep_old_sessions) {
		config->old_nat = previous->config.old_nat;
		if (program_inherit_pair(program, MAP_OLD_SESSIONS,
					 &previous->maps[MAP_OLD_SESSIONS], err))
			return -1;
	}
	return program_inherit_pair(program, MAP_SESSIONS, &previous->maps[MAP_SESSIONS], err);
}

/* The entries of a table that changes its size are copied by policies/affinities.h. */
static int program_fit_policies(struct program *program, const struct program *previous,
				const struct policy_sizes *sizes, struct error *err)
{
	memcpy(program->config.policy_sizes, sizes, sizeof(*sizes));
	for (int table = 0; table < HB_POLICY_TABLES; table++) {
		const enum program_map map = MAP_CLIENTS + table;

		bpf_map__set_max_entries(object_map(program->object, map), sizes->of[table] ?: 1);
		if (previous && previous->maps[map] >= 0 &&
		    previous->config.policy_sizes[table] == sizes->of[table] &&
		    program_inherit_map(program, map, previous->maps[map], err))
			return -1;
	}
	return 0;
}

static int program_leave_flows(struct program *program, const struct program *previous,
			       struct error *err)
{
	struct hb_config *config = &program->config;

	config->old_buckets = previous->config.buckets;
	config->old_flows_id = previous->config.flows_id;
	return program_inherit_map(program, MAP_OLD_FLOWS, previous->maps[MAP_FLOWS], err)
		       ?: program_create_flows(program, err);
}

static int program_keep_flows(struct program *program, const struct program *previous,
			      const struct program_sizes *sizes, struct error *err)
{
	struct hb_config *config = &program->config;

	config->flows_id = previous->config.flows_id;
	if ((previous->maps[MAP_SEQS] >= 0 &&
	     program_inherit_map(program, MAP_SEQS, previous->maps[MAP_SEQS], err)) ||
	    (sizes->sync && config->incarnation == previous->config.incarnation &&
	     program_inherit_map(program, MAP_NOTES, previous->maps[MAP_NOTES], err)))
		return -1;
	if (sizes->keep_old_flows) {
		config->old_buckets = previous->config.old_buckets;
		config->old_flows_id = previous->config.old_flows_id;
		if (program_inherit_map(program, MAP_OLD_FLOWS, previous->maps[MAP_OLD_FLOWS], err))
			return -1;
	}
	return program_inherit_map(program, MAP_FLOWS, previous->maps[MAP_FLOWS], err);
}

/* Entries that have been silent under more secrets than there is room for are forgotten. */
static int program_inherit_secrets(struct program *program, const struct program *previous,
				   const struct program_sizes *sizes, struct error *err)
{
	const struct hb_config *before = &previous->config;
	struct hb_config *config = &program->config;

	config->secret = before->secret;
	config->rekeyed_at = before->rekeyed_at;
	if (program_needs_rekeying(previous, sizes)) {
		config->former_secrets[config->rekeying++] = before->flow_secret;
		if (program_now(previous, &config->rekeyed_at, err))
			return -1;
	} else {
		config->flow_secret = before->flow_secret;
		config->incarnation = sizes->sync ? before->incarnation : 0;
	}
	for (uint32_t i = 0; sizes->keep_former_secrets && i < before->rekeying; i++)
		if (config->rekeying < HB_FORMER_SECRETS &&
		    mem_index(&before->former_secrets[i], config->former_secrets, config->rekeying,
			      sizeof(struct hb_key)) == config->rekeying)
			config->former_secrets[config->rekeying++] = before->former_secrets[i];
	return 0;
}

static int program_inherit(struct program *program, const struct program *previous,
			   const struct program_sizes *sizes, struct error *err)
{
	struct hb_config *config = &program->config;

	if (program_inherit_secrets(program, previous, sizes, err))
		return -1;
	for (int map = 0; map < MAP_SERVICE_MAP; map++)
		if (previous->maps[map] >= 0 &&
		    program_inherit_map(program, map, previous->maps[map], err))
			return -1;
	if (sizes->sync && previous->changes &&
	    program_inherit_map(program, MAP_CHANGES, previous->maps[MAP_CHANGES], err))
		return -1;
	/* Then the two have all maps in common, and the one that is attached can stay there. */
	if (previous->has_service_map && program_has_sizes(previous, sizes)) {
		config->serial = previous->config.serial;
		program->has_service_map = true;
		if (program_inherit_map(program, MAP_SERVICE_MAP, previous->maps[MAP_SERVICE_MAP],
					err))
			return -1;
	}
	return config->buckets != previous->config.buckets
		       ? program_leave_flows(program, previous, err)
		       : program_keep_flows(program, previous, sizes, err);
}

int service_map_create(uint32_t slots, struct error *err)
{
	return array_create("hb_vips", HB_SERVICE_MAP_SIZE(slots), 1, BPF_F_MMAPABLE, err);
}

/* The coarse clock's resolution is one jiffy. */
static uint32_t tick_scale(void)
{
	struct timespec jiffy;

	clock_getres(CLOCK_MONOTONIC_COARSE, &jiffy);
	return ((uint64_t)jiffy.tv_nsec << 32) / (HB_TICK_MS * UINT64_C(1000000));
}

/* The service map's size goes in by a model map: libbpf 1.4 and later crash on resizing its own. */
static int object_load(struct halbach_bpf *object, uint32_t service_map_slots, struct error *err)
{
	int model = service_map_create(service_map_slots, err);
	int result = 0;

	if (model < 0)
		return -1;
	if (bpf_map__set_inner_map_fd(object->maps.hb_service_map, model) ||
	    halbach_bpf__load(object))
		result = bpf_util_explain_load("the balancer's BPF program", err);
	close(model);
	return result;
}

static void object_choose_detour(struct halbach_bpf *object, bool wanted)
{
	bpf_program__set_autoload(object->progs.halbach_enter, wanted);
	bpf_program__set_autoload(object->progs.halbach_leave, wanted);
	bpf_program__set_autoload(object->progs.halbach_deliver, wanted);
}

static int program_load_object(struct program *program, const struct program *previous,
			       const struct program_sizes *sizes, struct error *err)
{
	struct halbach_bpf *object = program->object = halbach_bpf__open();

	if (!object)
		return error_set(err, "cannot open the BPF object: %m");
	program->config = object->rodata_hb_root->config;
	program->config.tick_scale = tick_scale();
	program->config.buckets = sizes->buckets;
	program->config.service_map_mask = hb_service_map_mask(sizes->service_map_slots);
	randombytes_buf(&program->config.secret, sizeof(program->config.secret));
	program->config.flow_secret = sizes->sync ? sizes->flow_secret : program->config.secret;
	program->config.serial = randombytes_random();
	if (sizes->sync) {
		program->config.incarnation = randombytes_uniform(UINT32_MAX) + 1;
		bpf_map__set_max_entries(object->maps.hb_notes, sizes->buckets / 2);
		bpf_map__set_max_entries(object->maps.hb_changes, CHANGES_SIZE / HB_LINE_CHANGES);
	}
	bpf_map__set_max_entries(object->maps.hb_seqs, sizes->buckets / 2);
	bpf_map__set_max_entries(object->maps.hb_handshakes, HB_HANDSHAKES_MAX);
	bpf_map__set_max_entries(object->maps.hb_datagrams, HB_DATAGRAMS_MAX);
	bpf_map__set_max_entries(object->maps.hb_slow, HB_SLOW_RING_SIZE);
	bpf_map__set_max_entries(object->maps.hb_captured, HB_CAPTURE_RING_SIZE);
	if (previous ? program_inherit(program, previous, sizes, err)
		     : program_create_flows(program, err))
		return -1;
	if (program_fit_nat(program, previous, sizes, err) ||
	    program_fit_policies(program, previous, &sizes->policies, err))
		return -1;
	object->rodata_hb_root->config = program->config;
	/* The multi-buffer program works at any MTU, so that can change while it is attached. */
	bpf_program__set_autoload(object->progs.halbach, false);
	object_choose_detour(object, program->config.nat.slots);
	if (object_load(object, sizes->service_map_slots, err))
		return -1;
	for (int map = 0; map < MAP_COUNT; map++) {
		program->maps[map] = dup(bpf_map__fd(object_map(object, map)));
		if (program->maps[map] < 0)
			return error_set(err, "cannot open the map %s: %m", program_map_names[map]);
	}
	return program_map_memory(program, err);
}

struct program *program_load(const struct program *previous, const struct program_sizes *sizes,
			     struct error *err)
{
	struct program *program = program_new();

	if (!program_load_object(program, previous, sizes, err))
		return program;
	program_close(program);
	return NULL;
}

struct halbach_bpf *program_open_copy(const struct program *program, struct error *err)
{
	struct program copy = { .object = halbach_bpf__open() };

	if (!copy.object) {
		error_format(err, "cannot open the BPF object: %m");
		return NULL;
	}
	copy.object->rodata_hb_root->config = program->config;
	bpf_program__set_autoload(copy.object->progs.halbach, false);
	bpf_program__set_autoload(copy.object->progs.halbach_clock, false);
	bpf_program__set_autoload(copy.object->progs.halbach_flush, false);
	object_choose_detour(copy.object, false);
	for (int map = 0; map < MAP_COUNT; map++) {
		if (program_inherit_map(&copy, map, program->maps[map], err)) {
			halbach_bpf__destroy(copy.object);
			return NULL;
		}
	}
	return copy.object;
}
