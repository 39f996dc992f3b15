// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "receiver/load.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_conntrack.h>
#include <sodium.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "dataplane/bpf_util.h"
#include "receiver.skel.h"
#include "receiver_ct.skel.h"

static struct bpf_map *object_map(const struct bpf_object *object, const char *name)
{
	return bpf_object__find_map_by_name(object, name);
}

static int object_keep_program(const struct bpf_object *object, const char *name)
{
	return fcntl(bpf_program__fd(bpf_object__find_program_by_name(object, name)),
		     F_DUPFD_CLOEXEC, 0);
}

static int key_add(const struct bpf_map *map, const void *key)
{
	return bpf_map_update_elem(bpf_map__fd(map), key, &(uint32_t){ 0 }, BPF_ANY);
}

static uint64_t code_digest(void)
{
	uint64_t digest[crypto_generichash_BYTES_MIN / sizeof(uint64_t)];
	size_t size;
	const void *code = receiver_ct_bpf__elf_bytes(&size);

	crypto_generichash((uint8_t *)digest, sizeof(digest), code, size, NULL, 0);
	return digest[0];
}

static int maps_fill(const struct bpf_object *object, struct receiver *receiver)
{
	const struct receiver_config *config = &receiver->config;

	array_for_each(vip, &config->vips)
		if (key_add(object_map(object, "rx_vips"), vip))
			return -1;
	array_for_each(source, &config->sources) {
		struct rx_source_key key = { .bits = RX_FAMILY_BITS + source->length,
					     .family = source->prefix.family };

		memcpy(key.word, source->prefix.word, sizeof(key.word));
		if (key_add(object_map(object, "rx_sources"), &key))
			return -1;
	}
	for (uint32_t i = 0; i < RX_COUNTERS_MAX; i++)
		if (bpf_map_update_elem(bpf_map__fd(object_map(object, "rx_sightings")), &i,
					&receiver->sightings[i], BPF_ANY))
			return -1;
	receiver->state.magic = RX_MAGIC;
	receiver->state.version = RX_VERSION;
	receiver->state.code = code_digest();
	receiver->state.ifindex = receiver->filter.ifindex;
	receiver->state.mtu = config->mtu;
	for (size_t i = 0; i < config->ports.count; i++)
		receiver->state.gue_ports[i] = htons(config->ports.items[i]);
	return bpf_map_update_elem(bpf_map__fd(object_map(object, "rx_state")), &(uint32_t){ 0 },
				   &receiver->state, BPF_ANY);
}

static int counters_reuse(const struct bpf_object *object, const struct receiver *before)
{
	int fd = program_open_map(before->program_fd, "rx_counters", NULL);
	int result;

	if (fd < 0)
		return -1;
	result = bpf_map__reuse_fd(object_map(object, "rx_counters"), fd);
	close(fd);
	return result;
}

static int object_load(struct bpf_object *object, struct receiver *receiver,
		       const struct receiver *before)
{
	const struct receiver_config *config = &receiver->config;

	if (bpf_map__set_max_entries(object_map(object, "rx_vips"), config->vips.count) ||
	    bpf_map__set_max_entries(object_map(object, "rx_sources"),
				     MAX(config->sources.count, 1)) ||
	    (receiver_is_current(before) && counters_reuse(object, before)) ||
	    bpf_object__load(object) || maps_fill(object, receiver))
		return -1;
	receiver->program_fd = object_keep_program(object, "halbach_rx");
	if (receiver->clamps.count)
		receiver->clamp_fd = object_keep_program(object, "halbach_tx");
	return receiver_exists(receiver) && receiver->clamp_fd >= 0 ? 0 : -1;
}

/*
 * Has the kernel load conntrack's module, which a container runtime might do only later. That
 * tracks nothing by itself.
 */
static void conntrack_summon(void)
{
	struct error ignored;
	struct netlink *netlink = netlink_open_bus(NETLINK_NETFILTER, &ignored);

	if (!netlink)
		return;
	netlink_begin(netlink, NFNL_SUBSYS_CTNETLINK << 8 | IPCTNL_MSG_CT_GET_STATS, 0,
		      sizeof(struct nfgenmsg));
	netlink_finish(netlink, NULL, NULL);
	netlink_close(netlink);
}

static int variant_load(struct receiver *receiver, const struct receiver *before, bool conntrack,
			struct error *err)
{
	size_t size;
	const void *code =
		conntrack ? receiver_ct_bpf__elf_bytes(&size) : receiver_bpf__elf_bytes(&size);
	struct bpf_object *object = bpf_object__open_mem(code, size, NULL);
	int result = 0;

	receiver->state.asks_conntrack = conntrack;
	if (!object || object_load(object, receiver, before))
		result = bpf_util_explain_load("the receiver", err);
	bpf_object__close(object);
	return result;
}

int receiver_load(struct receiver *receiver, const struct receiver *before, struct error *err)
{
	memcpy(receiver->state.earlier_counts, before->state.earlier_counts,
	       sizeof(before->state.earlier_counts));
	/* Under another configuration, the addresses that were left alone may be accepted. */
	if (receiver_config_equal(&receiver->config, &before->config))
		memcpy(receiver->sightings, before->sightings, sizeof(before->sightings));
	/* With no sources there are no hops. */
	if (receiver->config.sources.count) {
		conntrack_summon();
		if (!variant_load(receiver, before, true, &(struct error){ "" }))
			return 0;
	}
	return variant_load(receiver, before, false, err);
}
