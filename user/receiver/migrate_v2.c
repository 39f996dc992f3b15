// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "receiver/migrate_v2.h"

#include <sys/socket.h>
#include <unistd.h>

#include "dataplane/bpf_util.h"

/* The maps of version 2, as released. Never change these, nor build them from current types. */
#define V2_MAGIC 0x48425258
#define V2_VERSION 2
#define V2_PORTS 8
#define V2_SYSCTLS 8
#define V2_IPV4 4
#define V2_IPV6 6
#define V2_FAMILY_BITS 32

struct v2_addr {
	__be32 word[4];
	__u32 family;
};

struct v2_state {
	__u32 magic;
	__u32 version;
	__u64 code;
	__be16 gue_ports[V2_PORTS];
	__u32 ifindex;
	__u32 mtu;
	__u32 unused;
	__u32 made_qdisc;
	struct {
		__u32 changed;
		__s32 earlier;
	} sysctls[V2_SYSCTLS];
};

struct v2_sighting {
	__u64 at_ns;
	struct v2_addr address;
	__u32 unused;
};

struct v2_source_key {
	__u32 bits;
	__u32 family;
	__be32 word[4];
};

/* The current name of each entry of its `rx_counters` and `rx_sightings`. */
static const enum rx_counter v2_counters[] = {
	RX_UNWRAPPED, RX_UNTRUSTED_SOURCE, RX_UNKNOWN_VIP, RX_MALFORMED,
	RX_CONGESTED, RX_FAILED,	   RX_PASSED_ON,   RX_UNTRUSTED_HOP,
};

_Static_assert(V2_PORTS <= RX_PORTS_MAX && V2_SYSCTLS <= RX_SYSCTLS_MAX, "rx_state has no room");

static struct hb_addr addr_convert(uint32_t family, const __be32 word[4])
{
	if (family != V2_IPV4 && family != V2_IPV6)
		return (struct hb_addr){ 0 };
	return addr_from_bytes(family == V2_IPV6 ? AF_INET6 : AF_INET, word);
}

static bool state_read(int program_fd, struct v2_state *state)
{
	struct bpf_map_info info;
	int fd = program_open_map(program_fd, "rx_state", &info);
	bool found = fd >= 0 && info.value_size == sizeof(*state) &&
		     !bpf_map_lookup_elem(fd, &(uint32_t){ 0 }, state) &&
		     state->magic == V2_MAGIC && state->version == V2_VERSION;

	if (fd >= 0)
		close(fd);
	return found;
}

static struct rx_state state_convert(const struct v2_state *old)
{
	struct rx_state state = {
		.magic = old->magic,
		.version = old->version,
		.code = old->code,
		.ifindex = old->ifindex,
		.mtu = old->mtu,
		.made_qdisc = old->made_qdisc,
	};

	for (size_t i = 0; i < V2_PORTS; i++)
		state.gue_ports[i] = old->gue_ports[i];
	for (size_t i = 0; i < V2_SYSCTLS; i++) {
		state.sysctls[i].changed = old->sysctls[i].changed;
		state.sysctls[i].earlier = old->sysctls[i].earlier;
	}
	return state;
}

static int vips_read(struct receiver *receiver)
{
	int fd = program_open_map(receiver->program_fd, "rx_vips", NULL);
	struct v2_addr vip;

	if (fd < 0)
		return -1;
	for (const void *last = NULL; !bpf_map_get_next_key(fd, last, &vip); last = &vip)
		*array_push(&receiver->config.vips) = addr_convert(vip.family, vip.word);
	return close(fd);
}

static int sources_read(struct receiver *receiver)
{
	int fd = program_open_map(receiver->program_fd, "rx_sources", NULL);
	struct v2_source_key key;

	if (fd < 0)
		return -1;
	for (const void *last = NULL; !bpf_map_get_next_key(fd, last, &key); last = &key)
		*array_push(&receiver->config.sources) = (struct receiver_source){
			addr_convert(key.family, key.word),
			key.bits - V2_FAMILY_BITS,
		};
	return close(fd);
}

static int sightings_read(struct receiver *receiver)
{
	int fd = program_open_map(receiver->program_fd, "rx_sightings", NULL);
	struct v2_sighting old = { 0 };
	int result = 0;

	if (fd < 0)
		return -1;
	for (uint32_t i = 0; i < ARRAY_SIZE(v2_counters) && !result; i++) {
		result = bpf_map_lookup_elem(fd, &i, &old);
		receiver->sightings[v2_counters[i]] = (struct rx_sighting){
			.at_ns = old.at_ns,
			.address = addr_convert(old.address.family, old.address.word),
		};
	}
	close(fd);
	return result;
}

bool receiver_v2_matches(int program_fd)
{
	return state_read(program_fd, &(struct v2_state){ 0 });
}

int receiver_v2_read_counts(int program_fd, struct rx_state *state)
{
	int fd = program_open_map(program_fd, "rx_counters", NULL);
	int result = 0;

	if (fd < 0)
		return -1;
	for (uint32_t i = 0; i < ARRAY_SIZE(v2_counters) && !result; i++) {
		uint64_t count = 0;

		result = map_sum_percpu(fd, i, sizeof(count), &count, 1);
		state->earlier_counts[v2_counters[i]] = count;
	}
	close(fd);
	return result;
}

int receiver_v2_read(struct receiver *receiver)
{
	struct v2_state state;

	if (!state_read(receiver->program_fd, &state))
		return -1;
	receiver->state = state_convert(&state);
	if (vips_read(receiver) || sources_read(receiver) || sightings_read(receiver))
		return -1;
	return receiver_v2_read_counts(receiver->program_fd, &receiver->state);
}
