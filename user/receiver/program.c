// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "receiver/program.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/membarrier.h>
#include <sodium.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "dataplane/bpf_util.h"
#include "receiver.skel.h"
#include "receiver/migrate_v2.h"
#include "util/clock.h"

static const struct tc_kind receiver_kind = { "halbach_rx", .egress = false };

static bool receiver_is_current(const struct receiver *receiver)
{
	return receiver->state.version == RX_VERSION;
}

/* False if the program has no state of the current version. */
static bool state_read(struct receiver *receiver)
{
	struct rx_state *state = &receiver->state;
	struct bpf_map_info info;
	int fd = program_open_map(receiver->program_fd, "rx_state", &info);
	bool known = fd >= 0 && info.value_size == sizeof(*state) &&
		     !bpf_map_lookup_elem(fd, &(uint32_t){ 0 }, state) &&
		     state->magic == RX_MAGIC && receiver_is_current(receiver);

	if (fd >= 0)
		close(fd);
	return known;
}

static int vips_read(struct receiver *receiver)
{
	int fd = program_open_map(receiver->program_fd, "rx_vips", NULL);
	struct hb_addr vip;

	if (fd < 0)
		return -1;
	for (const void *last = NULL; !bpf_map_get_next_key(fd, last, &vip); last = &vip)
		*array_push(&receiver->config.vips) = vip;
	return close(fd);
}

static int sources_read(struct receiver *receiver)
{
	int fd = program_open_map(receiver->program_fd, "rx_sources", NULL);
	struct rx_source_key key;

	if (fd < 0)
		return -1;
	for (const void *last = NULL; !bpf_map_get_next_key(fd, last, &key); last = &key)
		*array_push(&receiver->config.sources) = (struct receiver_source){
			addr_from_bytes(key.family == HB_IPV6 ? AF_INET6 : AF_INET, key.word),
			key.bits - RX_FAMILY_BITS,
		};
	return close(fd);
}

static int sightings_read(struct receiver *receiver)
{
	int fd = program_open_map(receiver->program_fd, "rx_sightings", NULL);
	int result = 0;

	if (fd < 0)
		return -1;
	for (uint32_t i = 0; i < RX_COUNTERS_MAX && !result; i++)
		result = bpf_map_lookup_elem(fd, &i, &receiver->sightings[i]);
	close(fd);
	return result;
}

static int maps_read(struct receiver *receiver, struct error *err)
{
	const struct rx_state *state = &receiver->state;
	bool failed;

	if (state_read(receiver))
		failed = vips_read(receiver) || sources_read(receiver) || sightings_read(receiver);
	else if (receiver_v2_matches(receiver->program_fd))
		failed = receiver_v2_read(receiver);
	else
		return error_set(err, "another version of halbach set its receiver up; run "
				      "`halbach receiver down` with that version first");
	if (failed)
		return error_set(err, "cannot read its receiver: %m");
	for (size_t i = 0; i < RX_PORTS_MAX && state->gue_ports[i]; i++)
		*array_push(&receiver->config.ports) = ntohs(state->gue_ports[i]);
	receiver->config.mtu = state->mtu;
	receiver_config_normalise(&receiver->config);
	return 0;
}

int receiver_find_clamp(struct netlink *netlink, const struct receiver *receiver, uint32_t ifindex,
			struct tc_filter *clamp, struct error *err)
{
	const struct tc_kind kind = { "halbach_tx", .egress = true, receiver->filter.ifindex };

	return tc_filter_find(netlink, ifindex, &kind, clamp, err);
}

static int clamps_read(struct netlink *netlink, const struct links *links,
		       struct receiver *receiver, struct error *err)
{
	array_for_each(link, links) {
		struct tc_filter clamp;

		if (receiver_find_clamp(netlink, receiver, link->ifindex, &clamp, err))
			return -1;
		if (clamp.program_id && !receiver->clamps.count)
			receiver->clamp_fd = bpf_prog_get_fd_by_id(clamp.program_id);
		if (clamp.program_id)
			*array_push(&receiver->clamps) = clamp;
	}
	return 0;
}

int receiver_open(struct netlink *netlink, const struct links *links, uint32_t ifindex,
		  struct receiver *receiver, struct error *err)
{
	*receiver = (struct receiver){ .program_fd = -1 };
	if (tc_filter_find(netlink, ifindex, &receiver_kind, &receiver->filter, err))
		return -1;
	if (!receiver->filter.program_id)
		return 0;
	receiver->program_fd = bpf_prog_get_fd_by_id(receiver->filter.program_id);
	if (receiver->program_fd < 0)
		return error_set(err, "cannot open its receiver: %m%s",
				 errno == EPERM ? " (run this as root)" : "");
	if (maps_read(receiver, err))
		return -1;
	return clamps_read(netlink, links, receiver, err);
}

static int key_add(const struct bpf_map *map, const void *key)
{
	return bpf_map_update_elem(bpf_map__fd(map), key, &(uint32_t){ 0 }, BPF_ANY);
}

static uint64_t code_digest(void)
{
	uint64_t digest[crypto_generichash_BYTES_MIN / sizeof(uint64_t)];
	size_t size;
	const void *code = receiver_bpf__elf_bytes(&size);

	crypto_generichash((uint8_t *)digest, sizeof(digest), code, size, NULL, 0);
	return digest[0];
}

static int maps_fill(const struct receiver_bpf *skeleton, struct receiver *receiver)
{
	const struct receiver_config *config = &receiver->config;

	array_for_each(vip, &config->vips)
		if (key_add(skeleton->maps.rx_vips, vip))
			return -1;
	array_for_each(source, &config->sources) {
		struct rx_source_key key = { .bits = RX_FAMILY_BITS + source->length,
					     .family = source->prefix.family };

		memcpy(key.word, source->prefix.word, sizeof(key.word));
		if (key_add(skeleton->maps.rx_sources, &key))
			return -1;
	}
	for (uint32_t i = 0; i < RX_COUNTERS_MAX; i++)
		if (bpf_map_update_elem(bpf_map__fd(skeleton->maps.rx_sightings), &i,
					&receiver->sightings[i], BPF_ANY))
			return -1;
	receiver->state.magic = RX_MAGIC;
	receiver->state.version = RX_VERSION;
	receiver->state.code = code_digest();
	receiver->state.ifindex = receiver->filter.ifindex;
	receiver->state.mtu = config->mtu;
	for (size_t i = 0; i < config->ports.count; i++)
		receiver->state.gue_ports[i] = htons(config->ports.items[i]);
	return bpf_map_update_elem(bpf_map__fd(skeleton->maps.rx_state), &(uint32_t){ 0 },
				   &receiver->state, BPF_ANY);
}

static int counters_reuse(const struct receiver_bpf *skeleton, const struct receiver *before)
{
	int fd = program_open_map(before->program_fd, "rx_counters", NULL);
	int result;

	if (fd < 0)
		return -1;
	result = bpf_map__reuse_fd(skeleton->maps.rx_counters, fd);
	close(fd);
	return result;
}

static int skeleton_load(struct receiver_bpf *skeleton, struct receiver *receiver,
			 const struct receiver *before)
{
	const struct receiver_config *config = &receiver->config;

	if (bpf_map__set_max_entries(skeleton->maps.rx_vips, config->vips.count) ||
	    bpf_map__set_max_entries(skeleton->maps.rx_sources, MAX(config->sources.count, 1)) ||
	    (receiver_is_current(before) && counters_reuse(skeleton, before)) ||
	    receiver_bpf__load(skeleton) || maps_fill(skeleton, receiver))
		return -1;
	receiver->program_fd =
		fcntl(bpf_program__fd(skeleton->progs.halbach_rx), F_DUPFD_CLOEXEC, 0);
	if (receiver->clamps.count)
		receiver->clamp_fd =
			fcntl(bpf_program__fd(skeleton->progs.halbach_tx), F_DUPFD_CLOEXEC, 0);
	return receiver_exists(receiver) && receiver->clamp_fd >= 0 ? 0 : -1;
}

int receiver_load(struct receiver *receiver, const struct receiver *before, struct error *err)
{
	struct receiver_bpf *skeleton = receiver_bpf__open();
	int result = 0;

	memcpy(receiver->state.earlier_counts, before->state.earlier_counts,
	       sizeof(before->state.earlier_counts));
	/* Under another configuration, the addresses that were left alone may be accepted. */
	if (receiver_config_equal(&receiver->config, &before->config))
		memcpy(receiver->sightings, before->sightings, sizeof(before->sightings));
	if (!skeleton || skeleton_load(skeleton, receiver, before))
		result = bpf_util_explain_load("the receiver", err);
	receiver_bpf__destroy(skeleton);
	return result;
}

/* A failure here costs only the counts of the moment between opening and replacing `before`. */
void receiver_finish_takeover(struct receiver *receiver, const struct receiver *before)
{
	int fd;

	if (!receiver_exists(before) || receiver_is_current(before))
		return;
	/* Waits for an RCU grace period, after which no CPU is still in the old program. */
	syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0);
	if (receiver_v2_read_counts(before->program_fd, &receiver->state))
		return;
	fd = program_open_map(receiver->program_fd, "rx_state", NULL);
	if (fd < 0)
		return;
	bpf_map_update_elem(fd, &(uint32_t){ 0 }, &receiver->state, BPF_ANY);
	close(fd);
}

bool receiver_clamps_on(const struct receiver *receiver, uint32_t ifindex)
{
	array_for_each(clamp, &receiver->clamps)
		if (clamp->ifindex == ifindex)
			return true;
	return false;
}

bool receiver_equal(const struct receiver *left, const struct receiver *right)
{
	bool same = left->clamps.count == right->clamps.count;

	array_for_each(clamp, &left->clamps)
		same &= receiver_clamps_on(right, clamp->ifindex);
	return same && !memcmp(&left->state, &right->state, sizeof(left->state)) &&
	       receiver_config_equal(&left->config, &right->config);
}

static int counters_read(const struct receiver *receiver, uint64_t counts[RX_COUNTER_COUNT])
{
	int fd = program_open_map(receiver->program_fd, "rx_counters", NULL);
	int result = 0;

	if (fd < 0)
		return -1;
	for (uint32_t i = 0; i < RX_COUNTER_COUNT && !result; i++)
		result = map_sum_percpu(fd, i, sizeof(counts[i]), &counts[i], 1);
	close(fd);
	return result;
}

int receiver_count(const struct receiver *receiver, uint64_t counts[RX_COUNTER_COUNT],
		   struct error *err)
{
	memset(counts, 0, RX_COUNTER_COUNT * sizeof(*counts));
	if (receiver_is_current(receiver) && counters_read(receiver, counts))
		return error_set(err, "cannot read the receiver's counters: %m");
	for (size_t i = 0; i < RX_COUNTER_COUNT; i++)
		counts[i] += receiver->state.earlier_counts[i];
	return 0;
}

struct hb_addr receiver_sighting(const struct receiver *receiver, enum rx_counter counter,
				 int64_t within_ms)
{
	const struct rx_sighting *sighting = &receiver->sightings[counter];
	int64_t age_ms = clock_ms() - (int64_t)(sighting->at_ns / 1000000);

	return age_ms < within_ms ? sighting->address : (struct hb_addr){ 0 };
}

void receiver_close(struct receiver *receiver)
{
	if (receiver_exists(receiver))
		close(receiver->program_fd);
	if (receiver->clamp_fd > 0)
		close(receiver->clamp_fd);
	free(receiver->clamps.items);
	receiver->program_fd = -1;
	receiver_config_free(&receiver->config);
}
