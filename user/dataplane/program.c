// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/program.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "dataplane/bpf_util.h"
#include "halbach.skel.h"

#define SERVICES_SIZE (HB_SERVICE_IDS * sizeof(struct hb_service_record))
#define ECMP_GROUPS_SIZE (HB_ECMP_GROUPS * sizeof(struct hb_ecmp_group))

#define MAP_NAME(constant, name) #name,

const char *const program_map_names[MAP_COUNT] = { PROGRAM_MAPS(MAP_NAME) };

static size_t flow_table_size(const struct flow_table *table)
{
	return table->buckets / 2 * sizeof(*table->sets);
}

static int flow_table_map(struct flow_table *table, int fd, uint32_t buckets, struct error *err)
{
	table->buckets = buckets;
	return buckets && !(table->sets = array_map(fd, flow_table_size(table), err)) ? -1 : 0;
}

static size_t notes_size(const struct hb_config *config)
{
	return config->buckets / 2 * sizeof(struct hb_note_set);
}

static int program_map_notes(struct program *program, struct error *err)
{
	program->flows.notes =
		array_map(program->maps[MAP_NOTES], notes_size(&program->config), err);
	program->changes = array_map(program->maps[MAP_CHANGES], CHANGES_SIZE, err);
	return program->flows.notes && program->changes ? 0 : -1;
}

int program_map_memory(struct program *program, struct error *err)
{
	program->services = array_map(program->maps[MAP_SERVICES], SERVICES_SIZE, err);
	program->globals = array_map(program->maps[MAP_GLOBALS], sizeof(*program->globals), err);
	program->ecmp_groups = array_map(program->maps[MAP_ECMP_GROUPS], ECMP_GROUPS_SIZE, err);
	if (!program->services || !program->globals || !program->ecmp_groups ||
	    (program->config.incarnation && program_map_notes(program, err)))
		return -1;
	if (session_table_map(&program->sessions, &program->config.nat,
			      &program->maps[MAP_SESSIONS], err) ||
	    session_table_map(&program->old_sessions, &program->config.old_nat,
			      &program->maps[MAP_OLD_SESSIONS], err) ||
	    policy_tables_map(program->policy_tables, program->config.policy_sizes,
			      &program->maps[MAP_CLIENTS], err))
		return -1;
	return flow_table_map(&program->flows, program->maps[MAP_FLOWS], program->config.buckets,
			      err)
		       ?: flow_table_map(&program->old_flows, program->maps[MAP_OLD_FLOWS],
					 program->config.old_buckets, err);
}

struct program *program_new(void)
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
	unmap(program->globals, sizeof(*program->globals));
	unmap(program->ecmp_groups, ECMP_GROUPS_SIZE);
	unmap(program->flows.sets, flow_table_size(&program->flows));
	unmap(program->old_flows.sets, flow_table_size(&program->old_flows));
	unmap(program->flows.notes, notes_size(&program->config));
	unmap(program->changes, CHANGES_SIZE);
	session_table_unmap(&program->sessions);
	session_table_unmap(&program->old_sessions);
	policy_tables_unmap(program->policy_tables, program->config.policy_sizes);
	for (int map = 0; map < MAP_COUNT; map++)
		if (program->maps[map] >= 0)
			close(program->maps[map]);
	halbach_bpf__destroy(program->object);
	free(program);
}

int program_read_config(int program_fd, struct hb_config *config, struct error *err)
{
	struct bpf_map_info info;
	int fd = program_open_map(program_fd, HB_CONFIG_SECTION, &info);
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

int program_open_flows(struct program *program, struct error *err)
{
	const struct hb_config *config = &program->config;

	if ((program->maps[MAP_FLOWS] = bpf_map_get_fd_by_id(config->flows_id)) < 0 ||
	    (config->old_buckets &&
	     (program->maps[MAP_OLD_FLOWS] = bpf_map_get_fd_by_id(config->old_flows_id)) < 0))
		return error_set(err, "cannot open the running program's flow table: %m");
	return 0;
}

static int program_open_maps(struct program *program, int fd, struct error *err)
{
	if (program_read_config(fd, &program->config, err))
		return -1;
	if (program->config.layout != HB_LAYOUT_VERSION)
		return error_set(err, "an earlier release attached the running program; restart "
				      "halbachd to upgrade it");
	for (int map = 0; map < MAP_FLOWS; map++) {
		program->maps[map] = program_open_map(
			fd, map == MAP_GLOBALS ? HB_GLOBALS_MAP : program_map_names[map], NULL);
		if (program->maps[map] < 0)
			return error_set(err, "cannot open the running program's map %s: %m",
					 program_map_names[map]);
	}
	program->has_service_map = true;
	if (program_open_flows(program, err) ||
	    session_table_open(&program->config.nat, &program->maps[MAP_SESSIONS], err) ||
	    session_table_open(&program->config.old_nat, &program->maps[MAP_OLD_SESSIONS], err))
		return -1;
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

struct program_sizes program_sizes(const struct program *program)
{
	const struct hb_config *config = &program->config;
	struct program_sizes sizes = {
		config->buckets,
		config->service_map_mask / sizeof(struct hb_service_map_slot) + 1,
		config->incarnation,
		config->flow_secret,
		config->rekeying,
		config->old_buckets,
		session_table_room(&config->nat),
		config->old_nat.slots,
		.adopt_old_sessions = false
	};

	memcpy(&sizes.policies, config->policy_sizes, sizeof(sizes.policies));
	return sizes;
}

bool program_needs_rekeying(const struct program *program, const struct program_sizes *sizes)
{
	return sizes->sync && (!program->config.incarnation ||
			       memcmp(&program->config.flow_secret, &sizes->flow_secret,
				      sizeof(sizes->flow_secret)) != 0);
}

bool program_has_sizes(const struct program *program, const struct program_sizes *sizes)
{
	struct program_sizes own = program_sizes(program);

	return own.buckets == sizes->buckets && own.service_map_slots == sizes->service_map_slots &&
	       own.sync == sizes->sync && !program_needs_rekeying(program, sizes) &&
	       own.keep_former_secrets == sizes->keep_former_secrets &&
	       own.keep_old_flows == sizes->keep_old_flows &&
	       session_room_equal(own.sessions, sizes->sessions) &&
	       own.keep_old_sessions == sizes->keep_old_sessions &&
	       !memcmp(&own.policies, &sizes->policies, sizeof(own.policies));
}

int program_xdp_fd(const struct program *program)
{
	return bpf_program__fd(program->object->progs.halbach_frags);
}

int program_tc_fd(const struct program *program, const char *name)
{
	return bpf_program__fd(bpf_object__find_program_by_name(program->object->obj, name));
}

/* Runs one of the socket filters that exist only for the daemon to run. */
static int program_ask(const struct bpf_program *filter, uint32_t mark, uint32_t *answer)
{
	struct __sk_buff skb = { .mark = mark };
	uint8_t frame[64] = { 0 };
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame, .data_size_in = sizeof(frame),
		    .ctx_in = &skb, .ctx_size_in = offsetof(struct __sk_buff, queue_mapping));
	int result = bpf_prog_test_run_opts(bpf_program__fd(filter), &run);

	*answer = run.retval;
	return result;
}

int program_now(const struct program *program, uint32_t *now, struct error *err)
{
	if (program_ask(program->object->progs.halbach_clock, 0, now))
		return error_set(err, "cannot read the flow table's clock: %m");
	return 0;
}

int program_nat_now(const struct program *program, uint32_t *now, struct error *err)
{
	if (program_ask(program->object->progs.halbach_clock, true, now))
		return error_set(err, "cannot read the sessions' clock: %m");
	return 0;
}

int program_fine_now(const struct program *program, uint64_t *now, struct error *err)
{
	uint32_t coarse;
	int result = program_nat_now(program, &coarse, err);

	*now = (uint64_t)coarse << (32 - HB_NAT_TIME_SHIFT);
	return result;
}

int program_flush_logs(const struct program *program, struct error *err)
{
	int flags = 0;

	for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
		uint32_t answer;

		do {
			if (program_ask(program->object->progs.halbach_flush, cpu, &answer))
				return error_set(err, "cannot apply the logs of flows: %m");
		} while (answer & HB_FLUSH_BUSY);
		flags |= (int)answer;
	}
	return flags;
}
