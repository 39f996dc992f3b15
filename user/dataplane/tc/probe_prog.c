// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/tc/probe_prog.h"

#include <arpa/inet.h>
#include <string.h>

#include "dataplane/bpf_util.h"
#include "dataplane/tc/filter.h"
#include "probe.skel.h"

struct probe_prog {
	struct probe_bpf *object;
};

/* The one that a qdisc may refuse comes first. */
static const struct tc_kind kinds[] = { { "halbach_out", .egress = true },
					{ "halbach_in", .egress = false } };

struct probe_prog *probe_prog_open(struct error *err)
{
	struct probe_bpf *object = probe_bpf__open_and_load();

	if (object)
		return mem_copy(&(struct probe_prog){ object }, 1, sizeof(struct probe_prog));
	bpf_util_explain_load("the BPF program for health checks", err);
	return NULL;
}

void probe_prog_close(struct probe_prog *probe_prog)
{
	if (probe_prog)
		probe_bpf__destroy(probe_prog->object);
	free(probe_prog);
}

int probe_prog_attach(const struct probe_prog *probe_prog, struct netlink *netlink,
		      uint32_t ifindex, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		int fd = bpf_program__fd(bpf_object__find_program_by_name(probe_prog->object->obj,
									  kinds[i].program));

		if (tc_filter_ensure(netlink, ifindex, &kinds[i], fd, err))
			return -1;
	}
	return 0;
}

int probe_prog_detach(struct netlink *netlink, uint32_t ifindex, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (tc_filter_clear(netlink, ifindex, &kinds[i], err))
			return -1;
	return 0;
}

static struct hb_probe_key probe_key(const struct probe_flow *flow)
{
	struct hb_probe_key key = { .port = htons(flow->local_port),
				    .protocol = flow->protocol,
				    .family = flow->local.family };

	memcpy(key.local, flow->local.word, sizeof(key.local));
	return key;
}

int probe_prog_add(const struct probe_prog *probe_prog, const struct probe_flow *flow,
		   const struct plan_backend *backend, int64_t until_ms)
{
	int map = bpf_map__fd(probe_prog->object->maps.hb_probes);
	struct hb_probe_key key = probe_key(flow);
	struct hb_probe probe = { .expires_ns = until_ms * 1000000,
				  .path = backend->live_path,
				  .port = htons(flow->port) };

	/* A check leaves by the route's own device, which adds any VLAN tag. */
	probe.path.ifindex = backend->path.device;
	memcpy(probe.dummy_dst, flow->dummy_dst.word, sizeof(probe.dummy_dst));
	memcpy(probe.vip, flow->vip.word, sizeof(probe.vip));
	return bpf_map_update_elem(map, &key, &probe, BPF_ANY) ? -1 : 0;
}

struct hb_addr probe_prog_stray_source(const struct probe_prog *probe_prog,
				       const struct probe_flow *flow)
{
	struct hb_probe_key key = probe_key(flow);
	struct hb_probe probe = { 0 };

	bpf_map_lookup_elem(bpf_map__fd(probe_prog->object->maps.hb_probes), &key, &probe);
	return probe.stray_source;
}

void probe_prog_remove(const struct probe_prog *probe_prog, const struct probe_flow *flow)
{
	struct hb_probe_key key = probe_key(flow);

	bpf_map_delete_elem(bpf_map__fd(probe_prog->object->maps.hb_probes), &key);
}
