// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/migrate_v2.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "dataplane/bpf_util.h"
#include "dataplane/exceptions.h"
#include "dataplane/tables.h"

/* These two are what layout 3 changed. It also has another service map, which is built anew. */
struct v2_path {
	__u8 header[54]; /* Ethernet and the outer IP header */
	__u8 flags;
	__u8 express;
	__u32 ifindex;
	__u16 mtu;
	__u16 checksum;
	__be16 port;
	__u8 forward;
	__u8 ecmp_group;
	__u32 tags;
};

struct v2_backend {
	__u32 word;
	__u16 idle[2];
	struct v2_path path[2];
	struct hb_addr address;
	__u32 health;
	__s64 since;
} __attribute__((aligned(64)));

_Static_assert(sizeof(struct v2_backend) == 192, "as released");
_Static_assert(offsetof(struct hb_config, nat) == 120 && sizeof(struct hb_service_record) == 72 &&
		       sizeof(struct hb_ecmp_group) == 576 && HB_BACKEND_IDS == 32768 &&
		       HB_SERVICE_IDS == 8193 && HB_ECMP_GROUPS == 256,
	       "layout 2 is read through these too, so a change needs a copy of the old form here");

/* The new program uses these very maps. */
static const char *const shared_maps[MAP_COUNT] = {
	[MAP_TRAFFIC] = "hb_traffic",	  [MAP_COUNTERS] = "hb_counters",
	[MAP_DATAGRAMS] = "hb_datagrams", [MAP_SLOW] = "hb_slow",
	[MAP_SLOW_RATE] = "hb_slow_rate", [MAP_CAPTURE] = "hb_capture",
	[MAP_CAPTURED] = "hb_captured",
};

static int v2_open_map(int program_fd, const char *name, struct error *err)
{
	int fd = program_open_map(program_fd, name, NULL);

	return fd < 0 ? error_set(err, "cannot open the running program's map %s: %m", name) : fd;
}

static void *v2_map_array(int program_fd, const char *name, size_t size, struct error *err)
{
	int fd = v2_open_map(program_fd, name, err);
	void *content;

	if (fd < 0)
		return NULL;
	content = array_map(fd, size, err);
	close(fd);
	return content;
}

static int v2_copy_array(int program_fd, const char *name, void *to, size_t size, struct error *err)
{
	void *content = v2_map_array(program_fd, name, size, err);

	if (!content)
		return -1;
	memcpy(to, content, size);
	munmap(content, size);
	return 0;
}

static struct hb_path path_migrate(const struct v2_path *old)
{
	struct hb_path path = { .flags = old->flags,
				.express = old->express,
				.mtu = old->mtu,
				.ifindex = old->ifindex,
				.checksum = old->checksum,
				.tunnel_port = old->port,
				.tags = old->tags,
				.forward = old->forward,
				.ecmp_group = old->ecmp_group };
	const uint8_t *ip = old->header + ETH_HLEN;

	memcpy(path.macs, old->header, sizeof(path.macs));
	if (old->flags & HB_PATH_IPV6)
		memcpy(path.addresses, ip + offsetof(struct ip6_hdr, ip6_src),
		       2 * sizeof(struct in6_addr));
	else
		memcpy(path.addresses, ip + offsetof(struct iphdr, saddr), 2 * sizeof(in_addr_t));
	return path;
}

/* Each keeps its id, since flow entries, tables and counters go by that. So do retired ones. */
static int backends_migrate(int program_fd, const struct program *program, struct error *err)
{
	const size_t size = HB_BACKEND_IDS * sizeof(struct v2_backend);
	struct v2_backend *backends = v2_map_array(program_fd, "hb_members", size, err);

	if (!backends)
		return -1;
	for (uint32_t id = 1; id < HB_BACKEND_IDS; id++) {
		const struct v2_backend *old = &backends[id];

		if (!old->address.family)
			continue;
		program->globals->backends[id] =
			(struct hb_backend){ old->word, { old->idle[0], old->idle[1] } };
		program->globals->paths[hb_path_index(id, old->word)] =
			path_migrate(&old->path[old->word & HB_BACKEND_PATH]);
		program->globals->backend_info[id] = (struct hb_backend_info){
			.key.address = old->address, .since = old->since, .health = old->health
		};
	}
	munmap(backends, size);
	return 0;
}

/*
 * A table whose swap was cut short is left out. Its record says so, and the first pass builds it.
 */
static int tables_migrate(int program_fd, const struct program *program, struct error *err)
{
	struct hb_service_record *records = program->services;
	struct staging staging = { 0 };
	int result = v2_copy_array(program_fd, "hb_services", records,
				   HB_SERVICE_IDS * sizeof(*records), err);

	for (uint32_t id = 1; id < HB_SERVICE_IDS && !result; id++)
		if (records[id].table && !records[id].next_table)
			result = table_stage_existing(id, records[id].table, &staging, err);
	result = result ?: swaps_apply(program, &staging.installs, err);
	staging_clear(&staging);
	return result;
}

/*
 * Layout 2 kept a flow of which it had seen one packet for as long as any other, since a flood may
 * have hidden its SYN. Both programs read the young state so.
 */
static void flows_migrate(const struct flow_table *table)
{
	for (uint32_t set = 0; set < table->buckets / 2; set++) {
		for (int i = 0; i < HB_SET_ENTRIES; i++) {
			__u64 *at = &table->sets[set].entries[i];
			__u64 entry = __atomic_load_n(at, __ATOMIC_RELAXED);

			if (hb_flow_state(entry) == HB_FLOW_STRAY)
				__sync_bool_compare_and_swap(at, entry,
							     entry - HB_FLOW_STRAY + HB_FLOW_YOUNG);
		}
	}
}

static struct program *program_load_beside(int program_fd, struct error *err)
{
	struct program *old = program_new();
	struct program *program = NULL;
	struct program_sizes sizes;
	/* Layout 3 only adds settings, which read as zero. */
	int result =
		program_read_config(program_fd, &old->config, err) ?: program_open_flows(old, err);

	for (int map = 0; map < MAP_COUNT && !result; map++)
		if (shared_maps[map])
			result = (old->maps[map] = v2_open_map(program_fd, shared_maps[map], err)) <
				 0;
	old->config.flow_secret = old->config.secret;
	sizes = program_sizes(old);
	sizes.service_map_slots = HB_SERVICE_MAP_MIN_SLOTS;
	if (!result)
		program = program_load(old, &sizes, err);
	program_close(old);
	return program;
}

struct program *migrate_v2(int program_fd, struct error *err)
{
	struct program *program = program_load_beside(program_fd, err);

	if (program && !backends_migrate(program_fd, program, err) &&
	    !v2_copy_array(program_fd, "hb_forks", program->ecmp_groups,
			   HB_ECMP_GROUPS * sizeof(*program->ecmp_groups), err) &&
	    !tables_migrate(program_fd, program, err)) {
		flows_migrate(&program->old_flows);
		flows_migrate(&program->flows);
		exceptions_mark_all(&program->globals->exceptions);
		return program;
	}
	program_close(program);
	return NULL;
}
