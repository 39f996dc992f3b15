// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "receiver/program.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/membarrier.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "dataplane/bpf_util.h"
#include "receiver/migrate_v2.h"
#include "util/clock.h"

static const struct tc_kind receiver_kind = { "halbach_rx", .egress = false };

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
