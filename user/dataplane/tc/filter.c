// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/tc/filter.h"

#include <arpa/inet.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <stdlib.h>
#include <string.h>

#include "dataplane/bpf_util.h"
#include "dataplane/tc/tcx.h"

#define OUR_PROGRAMS "halbach_"

struct filter_dump {
	struct tc_filter *filter;
	size_t filters;
	ARRAY(uint32_t) programs; /* of all BPF filters */
};

static bool attribute_starts_with(const struct nlattr *attribute, const char *prefix)
{
	return attribute && !strncmp(mnl_attr_get_str(attribute), prefix, strlen(prefix));
}

/* Kinds that share a priority need handles of their own. */
static uint32_t kind_handle(const struct tc_kind *kind)
{
	return 0x48000000 | (kind->instance ^ 0x4200) << 8 |
	       kind->program[strlen(kind->program) - 1]; /* "HB" */
}

static enum bpf_tc_attach_point kind_point(const struct tc_kind *kind)
{
	return kind->egress ? BPF_TC_EGRESS : BPF_TC_INGRESS;
}

/*
 * Filters come in order of priority. One priority holds filters of one kind and protocol, and among
 * BPF filters the newest runs first.
 */
static void filter_dump_note(const struct nlmsghdr *message, void *context)
{
	const struct tcmsg *header = mnl_nlmsg_get_payload(message);
	uint32_t priority = TC_H_MAJ(header->tcm_info) >> 16;
	const struct nlattr *attributes[TCA_MAX + 1];
	const struct nlattr *options[TCA_BPF_MAX + 1] = { 0 };
	struct filter_dump *filter_dump = context;
	struct tc_filter *filter = filter_dump->filter;

	filter_dump->filters++;
	netlink_attributes(message, sizeof(*header), attributes, TCA_MAX);
	if (!filter->kind.program || netlink_u32(attributes[TCA_CHAIN]))
		return;
	if (attribute_starts_with(attributes[TCA_KIND], "bpf")) {
		netlink_nested(attributes[TCA_OPTIONS], options, TCA_BPF_MAX);
		*array_push(&filter_dump->programs) = netlink_u32(options[TCA_BPF_ID]);
	}
	if (filter->program_id)
		return;
	if (!attribute_starts_with(attributes[TCA_KIND], "bpf") ||
	    TC_H_MIN(header->tcm_info) != htons(ETH_P_ALL)) {
		filter->priority += priority == filter->priority;
		return;
	}
	if (header->tcm_handle != kind_handle(&filter->kind))
		return;
	/* libbpf names a filter after its program: "name:[id]". */
	if (attribute_starts_with(options[TCA_BPF_NAME], filter->kind.program)) {
		filter->priority = priority;
		filter->program_id = netlink_u32(options[TCA_BPF_ID]);
	} else {
		filter->priority += priority == filter->priority;
	}
}

static int filter_dump_run(struct netlink *netlink, uint32_t direction,
			   struct filter_dump *filter_dump, struct error *err)
{
	struct tcmsg *header = mnl_nlmsg_get_payload(
		netlink_begin(netlink, RTM_GETTFILTER, NLM_F_DUMP, sizeof(*header)));

	header->tcm_ifindex = (int)filter_dump->filter->ifindex;
	header->tcm_parent = TC_H_MAKE(TC_H_CLSACT, direction);
	if (netlink_finish(netlink, filter_dump_note, filter_dump))
		return error_set(err, "cannot list tc filters: %m");
	return 0;
}

static struct tcx_hook filter_hook(const struct tc_filter *filter)
{
	return (struct tcx_hook){ filter->ifindex, filter->kind.egress };
}

/* One that no filter has is left from a change that was cut short, or from a deleted qdisc. */
static void filter_find_twin(struct tc_filter *filter, const struct filter_dump *filter_dump)
{
	struct tcx_list list = tcx_read(filter_hook(filter));

	for (uint32_t i = 0; i < list.count; i++) {
		uint32_t id = list.ids[i];
		bool stray = !array_has(&filter_dump->programs, &id) &&
			     tcx_program_is(id, filter->kind.program);

		if (stray || (id == filter->program_id && !filter->twin_id))
			filter->twin_id = id;
		filter->hidden |= !filter->twin_id && !tcx_program_is(id, OUR_PROGRAMS);
	}
	filter->needs_twin = list.supported && (filter->priority == 1 || list.count);
	filter->whole = filter->program_id && !filter->hidden &&
			(!filter->needs_twin || filter->twin_id == filter->program_id);
	filter->program_id = filter->program_id ?: filter->twin_id;
}

int tc_filter_find(struct netlink *netlink, uint32_t ifindex, const struct tc_kind *kind,
		   struct tc_filter *filter, struct error *err)
{
	struct filter_dump filter_dump = { .filter = filter };
	int result;

	*filter = (struct tc_filter){ .kind = *kind, .ifindex = ifindex, .priority = 1 };
	result = filter_dump_run(netlink, kind->egress ? TC_H_MIN_EGRESS : TC_H_MIN_INGRESS,
				 &filter_dump, err);
	filter_find_twin(filter, &filter_dump);
	free(filter_dump.programs.items);
	return result;
}

/* Takes the programs that the filter had out of tcx, but for `kept`. */
static int filter_remove_twins(const struct tc_filter *filter, uint32_t kept)
{
	const uint32_t ids[] = { filter->program_id, filter->twin_id };

	for (size_t i = 0; filter->twin_id && i < ARRAY_SIZE(ids); i++)
		if (ids[i] != kept && tcx_remove(filter_hook(filter), ids[i]))
			return -1;
	return 0;
}

/* The new program comes before the old one goes. If they are one, the filter covers the gap. */
static int filter_set_twin(const struct tc_filter *filter, int program_fd, uint32_t id)
{
	if (!filter->needs_twin)
		return 0;
	if (tcx_remove(filter_hook(filter), id) || tcx_prepend(filter_hook(filter), program_fd))
		return -1;
	return filter_remove_twins(filter, id);
}

int tc_filter_set(const struct tc_filter *filter, int program_fd, struct error *err)
{
	LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = filter->ifindex,
		    .attach_point = kind_point(&filter->kind));
	LIBBPF_OPTS(bpf_tc_opts, options, .prog_fd = program_fd, .flags = BPF_TC_F_REPLACE,
		    .handle = kind_handle(&filter->kind), .priority = filter->priority);
	uint32_t id = program_id(program_fd);

	if (bpf_tc_attach(&hook, &options))
		return error_set(err, "cannot add a tc filter: %m");
	if (filter_set_twin(filter, program_fd, id))
		return error_set(err, "cannot add a tcx program: %m");
	return 0;
}

int tc_filter_remove(const struct tc_filter *filter, struct error *err)
{
	LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = filter->ifindex,
		    .attach_point = kind_point(&filter->kind));
	LIBBPF_OPTS(bpf_tc_opts, options, .handle = kind_handle(&filter->kind),
		    .priority = filter->priority);

	if (filter_remove_twins(filter, 0))
		return error_set(err, "cannot remove the tcx program: %m");
	/* It may have gone with its qdisc. */
	if (bpf_tc_detach(&hook, &options) && errno != ENOENT && errno != EINVAL)
		return error_set(err, "cannot remove the tc filter: %m");
	return 0;
}

int tc_qdisc_ensure(uint32_t ifindex, bool *made, struct error *err)
{
	LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = ifindex, .attach_point = BPF_TC_INGRESS);

	if (!bpf_tc_hook_create(&hook))
		*made = true;
	else if (errno != EEXIST)
		return error_set(err, "cannot add a clsact qdisc: %m");
	return 0;
}

static void qdisc_note(const struct nlmsghdr *message, void *context)
{
	const struct tcmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *attributes[TCA_MAX + 1];
	uint32_t *ifindex = context;

	netlink_attributes(message, sizeof(*header), attributes, TCA_MAX);
	if ((uint32_t)header->tcm_ifindex == *ifindex &&
	    attribute_starts_with(attributes[TCA_KIND], "ingress"))
		*ifindex = 0;
}

bool tc_qdisc_allows_egress(struct netlink *netlink, uint32_t ifindex)
{
	netlink_begin(netlink, RTM_GETQDISC, NLM_F_DUMP, sizeof(struct tcmsg));
	netlink_finish(netlink, qdisc_note, &ifindex);
	return ifindex;
}

int tc_qdisc_release(struct netlink *netlink, uint32_t ifindex, struct error *err)
{
	LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = ifindex,
		    .attach_point = BPF_TC_INGRESS | BPF_TC_EGRESS);
	struct filter_dump filter_dump = { .filter = &(struct tc_filter){ .ifindex = ifindex } };

	if (filter_dump_run(netlink, TC_H_MIN_INGRESS, &filter_dump, err) ||
	    filter_dump_run(netlink, TC_H_MIN_EGRESS, &filter_dump, err))
		return -1;
	if (!filter_dump.filters && bpf_tc_hook_destroy(&hook) && errno != ENOENT &&
	    errno != EINVAL)
		return error_set(err, "cannot remove the clsact qdisc: %m");
	return 0;
}

int tc_filter_ensure(struct netlink *netlink, uint32_t ifindex, const struct tc_kind *kind,
		     int program_fd, struct error *err)
{
	struct tc_filter filter;
	bool made;

	if (tc_filter_find(netlink, ifindex, kind, &filter, err))
		return -1;
	if (filter.program_id == program_id(program_fd) && filter.whole)
		return 0;
	if (kind->egress && !tc_qdisc_allows_egress(netlink, ifindex))
		return error_set(err, "its ingress qdisc takes no egress filter; use a clsact "
				      "qdisc in its place");
	return tc_qdisc_ensure(ifindex, &made, err) ?: tc_filter_set(&filter, program_fd, err);
}

int tc_filter_clear(struct netlink *netlink, uint32_t ifindex, const struct tc_kind *kind,
		    struct error *err)
{
	struct tc_filter filter;

	if (tc_filter_find(netlink, ifindex, kind, &filter, err))
		return -1;
	if (!filter.program_id)
		return 0;
	return tc_filter_remove(&filter, err) ?: tc_qdisc_release(netlink, ifindex, err);
}
