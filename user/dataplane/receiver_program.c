// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/receiver_program.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "dataplane/objects.h"
#include "receiver.skel.h"

static const struct tc_kind receiver_kind = { "halbach_rx", .egress = false };

static int tag_read(struct receiver *receiver)
{
	struct bpf_prog_info info = { 0 };
	uint32_t size = sizeof(info);
	int result = bpf_obj_get_info_by_fd(receiver->program_fd, &info, &size);

	memcpy(receiver->tag, info.tag, sizeof(receiver->tag));
	return result;
}

static int state_read(struct receiver *receiver, struct error *err)
{
	struct rx_state *state = &receiver->state;
	struct bpf_map_info info;
	int fd = program_open_map(receiver->program_fd, "rx_state", &info);
	bool known = fd >= 0 && info.value_size == sizeof(*state) &&
		     !bpf_map_lookup_elem(fd, &(uint32_t){ 0 }, state) &&
		     state->magic == RX_MAGIC && state->version == RX_VERSION;

	if (fd >= 0)
		close(fd);
	if (!known)
		return error_set(err, "another version of halbach set its receiver up; run "
				      "`halbach receiver down` with that version first");
	for (size_t i = 0; i < RX_PORTS_MAX && state->gue_ports[i]; i++)
		*array_push(&receiver->config.ports) = ntohs(state->gue_ports[i]);
	return 0;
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

int receiver_open(struct netlink *netlink, uint32_t ifindex, struct receiver *receiver,
		  struct error *err)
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
	if (state_read(receiver, err))
		return -1;
	if (tag_read(receiver) || vips_read(receiver) || sources_read(receiver))
		return error_set(err, "cannot read its receiver: %m");
	receiver_config_normalise(&receiver->config);
	return 0;
}

static int key_add(const struct bpf_map *map, const void *key)
{
	return bpf_map_update_elem(bpf_map__fd(map), key, &(uint8_t){ 0 }, BPF_ANY);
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
	receiver->state.magic = RX_MAGIC;
	receiver->state.version = RX_VERSION;
	for (size_t i = 0; i < config->ports.count; i++)
		receiver->state.gue_ports[i] = htons(config->ports.items[i]);
	return bpf_map_update_elem(bpf_map__fd(skeleton->maps.rx_state), &(uint32_t){ 0 },
				   &receiver->state, BPF_ANY);
}

static int counters_inherit(const struct receiver_bpf *skeleton, const struct receiver *before)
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
	    (receiver_exists(before) && counters_inherit(skeleton, before)) ||
	    receiver_bpf__load(skeleton) || maps_fill(skeleton, receiver))
		return -1;
	receiver->program_fd =
		fcntl(bpf_program__fd(skeleton->progs.halbach_rx), F_DUPFD_CLOEXEC, 0);
	return receiver_exists(receiver) ? tag_read(receiver) : -1;
}

int receiver_load(struct receiver *receiver, const struct receiver *before, struct error *err)
{
	struct receiver_bpf *skeleton = receiver_bpf__open();
	int result = 0;

	if (!skeleton || skeleton_load(skeleton, receiver, before))
		result = error_set(err, "cannot load the receiver: %m (HALBACH_DEBUG=1 shows why)");
	receiver_bpf__destroy(skeleton);
	return result;
}

bool receiver_equal(const struct receiver *left, const struct receiver *right)
{
	return !memcmp(left->tag, right->tag, sizeof(left->tag)) &&
	       !memcmp(&left->state, &right->state, sizeof(left->state)) &&
	       receiver_config_equal(&left->config, &right->config);
}

int receiver_count(const struct receiver *receiver, uint64_t counts[RX_COUNTER_COUNT],
		   struct error *err)
{
	int fd = program_open_map(receiver->program_fd, "rx_counters", NULL);
	int result = fd < 0 ? -1 : 0;

	for (uint32_t i = 0; i < RX_COUNTER_COUNT && !result; i++)
		result = map_sum_percpu(fd, i, sizeof(counts[i]), &counts[i], 1);
	if (result)
		error_format(err, "cannot read the receiver's counters: %m");
	if (fd >= 0)
		close(fd);
	return result;
}

void receiver_close(struct receiver *receiver)
{
	if (receiver_exists(receiver))
		close(receiver->program_fd);
	receiver->program_fd = -1;
	receiver_config_free(&receiver->config);
}
