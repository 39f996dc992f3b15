// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/program.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "capture_maps.h"
#include "dataplane/bpf_util.h"
#include "halbach.skel.h"
#include "service_map.h"
#include "slow_path_maps.h"

#define SERVICES_SIZE (HB_SERVICE_IDS * sizeof(struct hb_service_record))
#define BACKENDS_SIZE (HB_BACKEND_IDS * sizeof(struct hb_backend))
#define ECMP_GROUPS_SIZE (HB_ECMP_GROUPS * sizeof(struct hb_ecmp_group))

static const char *const map_names[MAP_COUNT] = {
	[MAP_TABLES] = "hb_tables",	  [MAP_SIZED_TABLES] = "hb_sized_tables",
	[MAP_SERVICES] = "hb_services",	  [MAP_BACKENDS] = "hb_members",
	[MAP_MOVED] = "hb_moved",	  [MAP_TRAFFIC] = "hb_traffic",
	[MAP_COUNTERS] = "hb_counters",	  [MAP_FLOWS] = "hb_flows",
	[MAP_OLD_FLOWS] = "hb_old_flows", [MAP_SERVICE_MAP] = "hb_directory",
	[MAP_ECMP_GROUPS] = "hb_forks",	  [MAP_DATAGRAMS] = "hb_datagrams",
	[MAP_SLOW] = "hb_slow",		  [MAP_SLOW_RATE] = "hb_slow_rate",
	[MAP_CAPTURE] = "hb_capture",	  [MAP_CAPTURED] = "hb_captured",
};

static const char *privilege_hint(void)
{
	return errno == EPERM && geteuid() ? " (this needs root)" : "";
}

int array_create(const char *name, size_t value_size, uint32_t entries, uint32_t flags,
		 struct error *err)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = flags);
	int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, name, sizeof(uint32_t), value_size, entries,
				&options);

	return fd < 0 ? error_set(err, "cannot create the BPF map %s: %m%s", name, privilege_hint())
		      : fd;
}

void *array_map(int fd, size_t size, struct error *err)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (memory != MAP_FAILED)
		return memory;
	error_format(err, "cannot map a BPF array into memory: %m");
	return NULL;
}

static size_t flow_table_size(const struct flow_table *table)
{
	return table->buckets / 2 * sizeof(*table->sets);
}

static int flow_table_map(struct flow_table *table, int fd, uint32_t buckets, struct error *err)
{
	table->buckets = buckets;
	return buckets && !(table->sets = array_map(fd, flow_table_size(table), err)) ? -1 : 0;
}

static int program_map_memory(struct program *program, struct error *err)
{
	program->services = array_map(program->maps[MAP_SERVICES], SERVICES_SIZE, err);
	program->backends = array_map(program->maps[MAP_BACKENDS], BACKENDS_SIZE, err);
	program->moved = array_map(program->maps[MAP_MOVED], sizeof(*program->moved), err);
	program->ecmp_groups = array_map(program->maps[MAP_ECMP_GROUPS], ECMP_GROUPS_SIZE, err);
	if (!program->services || !program->backends || !program->moved || !program->ecmp_groups)
		return -1;
	return flow_table_map(&program->flows, program->maps[MAP_FLOWS], program->config.buckets,
			      err)
		       ?: flow_table_map(&program->old_flows, program->maps[MAP_OLD_FLOWS],
					 program->config.old_buckets, err);
}

static struct program *program_new(void)
{
	struct program *program = mem_alloc(1, sizeof(*program));

	for (int map = 0; map < MAP_COUNT; map++)
		program->maps[map] = -1;
	return program;
}

static void unmap(void *memory, size_t size)
{
	if (memory)
		munmap(memory, size);
}

void program_close(struct program *program)
{
	if (!program)
		return;
	unmap(program->services, SERVICES_SIZE);
	unmap(program->backends, BACKENDS_SIZE);
	unmap(program->ecmp_groups, ECMP_GROUPS_SIZE);
	unmap(program->moved, sizeof(*program->moved));
	unmap(program->flows.sets, flow_table_size(&program->flows));
	unmap(program->old_flows.sets, flow_table_size(&program->old_flows));
	for (int map = 0; map < MAP_COUNT; map++)
		if (program->maps[map] >= 0)
			close(program->maps[map]);
	halbach_bpf__destroy(program->object);
	free(program);
}

int program_read_config(int program_fd, struct hb_config *config, struct error *err)
{
	struct bpf_map_info info;
	int fd = program_open_map(program_fd, ".rodata.hb_root", &info);
	uint32_t zero = 0;
	void *value;
	int result;

	*config = (struct hb_config){ 0 };
	if (fd < 0)
		return errno == ENOENT ? 0
				       : error_set(err, "cannot open the XDP program's maps: %m");
	/* Another layout may have another size. */
	value = mem_alloc(info.value_size + sizeof(*config), 1);
	result = bpf_map_lookup_elem(fd, &zero, value)
			 ? error_set(err, "cannot read the XDP program's settings: %m")
			 : 0;
	if (((struct hb_config *)value)->magic == HB_MAGIC)
		*config = *(struct hb_config *)value;
	free(value);
	close(fd);
	return result;
}

static int program_open_maps(struct program *program, int fd, struct error *err)
{
	if (program_read_config(fd, &program->config, err))
		return -1;
	for (int map = 0; map < (program->config.old_buckets ? MAP_SERVICE_MAP : MAP_OLD_FLOWS);
	     map++) {
		if (map < MAP_FLOWS)
			program->maps[map] = program_open_map(fd, map_names[map], NULL);
		else
			program->maps[map] = bpf_map_get_fd_by_id(
				map == MAP_FLOWS ? program->config.flows_id
						 : program->config.old_flows_id);
		if (program->maps[map] < 0)
			return error_set(err, "cannot open the running program's map %s: %m",
					 map_names[map]);
	}
	return program_map_memory(program, err);
}

struct program *program_adopt(uint32_t id, struct error *err)
{
	struct program *program = program_new();
	int fd = bpf_prog_get_fd_by_id(id);
	int result = fd < 0 ? error_set(err, "cannot open XDP program %u: %m", id)
			    : program_open_maps(program, fd, err);

	if (fd >= 0)
		close(fd);
	if (!result)
		return program;
	program_close(program);
	return NULL;
}

/* Not by name: libbpf gives a map that is taken over the name that it has in the kernel. */
static struct bpf_map *object_map(const struct halbach_bpf *object, enum program_map map)
{
	struct bpf_map *const maps[MAP_COUNT] = {
		[MAP_TABLES] = object->maps.hb_tables,
		[MAP_SIZED_TABLES] = object->maps.hb_sized_tables,
		[MAP_SERVICES] = object->maps.hb_services,
		[MAP_BACKENDS] = object->maps.hb_members,
		[MAP_MOVED] = object->maps.hb_moved,
		[MAP_TRAFFIC] = object->maps.hb_traffic,
		[MAP_COUNTERS] = object->maps.hb_counters,
		[MAP_ECMP_GROUPS] = object->maps.hb_forks,
		[MAP_DATAGRAMS] = object->maps.hb_datagrams,
		[MAP_SLOW] = object->maps.hb_slow,
		[MAP_SLOW_RATE] = object->maps.hb_slow_rate,
		[MAP_CAPTURE] = object->maps.hb_capture,
		[MAP_CAPTURED] = object->maps.hb_captured,
		[MAP_FLOWS] = object->maps.hb_flows,
		[MAP_OLD_FLOWS] = object->maps.hb_old_flows,
		[MAP_SERVICE_MAP] = object->maps.hb_directory,
	};

	return maps[map];
}

static int program_inherit_map(struct program *program, enum program_map map, int fd,
			       struct error *err)
{
	if (bpf_map__reuse_fd(object_map(program->object, map), fd))
		return error_set(err, "cannot take over the map %s: %m", map_names[map]);
	return 0;
}

static int program_create_flows(struct program *program, struct error *err)
{
	int fd = array_create(map_names[MAP_FLOWS], sizeof(struct hb_flow_set),
			      program->config.buckets / 2, BPF_F_MMAPABLE, err);
	int result;

	if (fd < 0)
		return -1;
	program->config.flows_id = map_id(fd);
	result = program_inherit_map(program, MAP_FLOWS, fd, err);
	close(fd);
	return result;
}

static int program_inherit(struct program *program, const struct program *previous,
			   bool keep_old_flows, struct error *err)
{
	struct hb_config *config = &program->config;

	config->secret = previous->config.secret;
	for (int map = 0; map < MAP_FLOWS; map++)
		if (program_inherit_map(program, map, previous->maps[map], err))
			return -1;
	if (config->buckets != previous->config.buckets) {
		config->old_buckets = previous->config.buckets;
		config->old_flows_id = previous->config.flows_id;
		return program_inherit_map(program, MAP_OLD_FLOWS, previous->maps[MAP_FLOWS], err)
			       ?: program_create_flows(program, err);
	}
	config->flows_id = previous->config.flows_id;
	if (keep_old_flows) {
		config->old_buckets = previous->config.old_buckets;
		config->old_flows_id = previous->config.old_flows_id;
		if (program_inherit_map(program, MAP_OLD_FLOWS, previous->maps[MAP_OLD_FLOWS], err))
			return -1;
	}
	return program_inherit_map(program, MAP_FLOWS, previous->maps[MAP_FLOWS], err);
}

/* The coarse clock's resolution is one jiffy. */
static uint32_t tick_scale(void)
{
	struct timespec jiffy;

	clock_getres(CLOCK_MONOTONIC_COARSE, &jiffy);
	return ((uint64_t)jiffy.tv_nsec << 32) / (HB_TICK_MS * UINT64_C(1000000));
}

/* The directory's size goes in by a model map: libbpf 1.4 and later crash on resizing its own. */
static int object_load(struct halbach_bpf *object, uint32_t service_map_slots, struct error *err)
{
	int model = array_create("hb_vips", HB_SERVICE_MAP_SIZE(service_map_slots), 1, 0, err);
	int result = 0;

	if (model < 0)
		return -1;
	if (bpf_map__set_inner_map_fd(object->maps.hb_directory, model) ||
	    halbach_bpf__load(object))
		result = bpf_util_explain_load("the balancer's BPF program", err);
	close(model);
	return result;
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
	program->config.serial = randombytes_random();
	bpf_map__set_max_entries(object->maps.hb_datagrams, HB_DATAGRAMS_MAX);
	bpf_map__set_max_entries(object->maps.hb_slow, HB_SLOW_RING_SIZE);
	bpf_map__set_max_entries(object->maps.hb_captured, HB_CAPTURE_RING_SIZE);
	if (previous ? program_inherit(program, previous, sizes->keep_old_flows, err)
		     : program_create_flows(program, err))
		return -1;
	object->rodata_hb_root->config = program->config;
	/* The multi-buffer program works at any MTU, so that can change while it is attached. */
	bpf_program__set_autoload(object->progs.halbach, false);
	if (object_load(object, sizes->service_map_slots, err))
		return -1;
	for (int map = 0; map < MAP_COUNT; map++) {
		program->maps[map] = dup(bpf_map__fd(object_map(object, map)));
		if (program->maps[map] < 0)
			return error_set(err, "cannot open the map %s: %m", map_names[map]);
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

int program_xdp_fd(const struct program *program)
{
	return bpf_program__fd(program->object->progs.halbach_frags);
}

int program_now(const struct program *program, uint32_t *now, struct error *err)
{
	uint8_t frame[64] = { 0 };
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame, .data_size_in = sizeof(frame));

	if (bpf_prog_test_run_opts(bpf_program__fd(program->object->progs.halbach_clock), &run))
		return error_set(err, "cannot read the flow table's clock: %m");
	*now = run.retval;
	return 0;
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
	for (int map = 0; map < MAP_COUNT; map++) {
		if (program_inherit_map(&copy, map, program->maps[map], err)) {
			halbach_bpf__destroy(copy.object);
			return NULL;
		}
	}
	return copy.object;
}
