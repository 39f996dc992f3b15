// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/receiver_filter.h"

#include <arpa/inet.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <string.h>

#define FILTER_HANDLE 0x4842 /* "HB" */
/* libbpf names a filter after its program: "name:[id]". */
#define FILTER_NAME_PREFIX "halbach_rx:"

struct survey {
	struct receiver_filter *filter;
	size_t filters;
};

static bool attribute_starts_with(const struct nlattr *attribute, const char *prefix)
{
	return attribute && !strncmp(mnl_attr_get_str(attribute), prefix, strlen(prefix));
}

/*
 * Filters come in order of priority. One priority holds filters of one kind and protocol, and among
 * BPF filters the newest runs first.
 */
static void survey_note(const struct nlmsghdr *message, void *context)
{
	const struct tcmsg *header = mnl_nlmsg_get_payload(message);
	uint32_t priority = TC_H_MAJ(header->tcm_info) >> 16;
	const struct nlattr *attributes[TCA_MAX + 1];
	const struct nlattr *options[TCA_BPF_MAX + 1];
	struct survey *survey = context;
	struct receiver_filter *filter = survey->filter;

	survey->filters++;
	netlink_attributes(message, sizeof(*header), attributes, TCA_MAX);
	if (filter->program_id || netlink_u32(attributes[TCA_CHAIN]))
		return;
	if (!attribute_starts_with(attributes[TCA_KIND], "bpf") ||
	    TC_H_MIN(header->tcm_info) != htons(ETH_P_ALL)) {
		filter->priority += priority == filter->priority;
		return;
	}
	if (header->tcm_handle != FILTER_HANDLE)
		return;
	netlink_nested(attributes[TCA_OPTIONS], options, TCA_BPF_MAX);
	if (attribute_starts_with(options[TCA_BPF_NAME], FILTER_NAME_PREFIX)) {
		filter->priority = priority;
		filter->program_id = netlink_u32(options[TCA_BPF_ID]);
	} else {
		filter->priority += priority == filter->priority;
	}
}

static int survey_run(struct netlink *netlink, uint32_t direction, struct survey *survey,
		      struct error *err)
{
	struct tcmsg *header = mnl_nlmsg_get_payload(
		netlink_begin(netlink, RTM_GETTFILTER, NLM_F_DUMP, sizeof(*header)));

	header->tcm_ifindex = (int)survey->filter->ifindex;
	header->tcm_parent = TC_H_MAKE(TC_H_CLSACT, direction);
	if (netlink_finish(netlink, survey_note, survey))
		return error_set(err, "cannot list tc filters: %m");
	return 0;
}

int receiver_filter_find(struct netlink *netlink, uint32_t ifindex, struct receiver_filter *filter,
			 struct error *err)
{
	*filter = (struct receiver_filter){ .ifindex = ifindex, .priority = 1 };
	return survey_run(netlink, TC_H_MIN_INGRESS, &(struct survey){ .filter = filter }, err);
}

int receiver_filter_set(const struct receiver_filter *filter, int program_fd, struct error *err)
{
	LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = filter->ifindex, .attach_point = BPF_TC_INGRESS);
	LIBBPF_OPTS(bpf_tc_opts, options, .prog_fd = program_fd, .flags = BPF_TC_F_REPLACE,
		    .handle = FILTER_HANDLE, .priority = filter->priority);

	return bpf_tc_attach(&hook, &options) ? error_set(err, "cannot add a tc filter: %m") : 0;
}

int receiver_filter_remove(const struct receiver_filter *filter, struct error *err)
{
	LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = filter->ifindex, .attach_point = BPF_TC_INGRESS);
	LIBBPF_OPTS(bpf_tc_opts, options, .handle = FILTER_HANDLE, .priority = filter->priority);

	if (bpf_tc_detach(&hook, &options))
		return error_set(err, "cannot remove the tc filter: %m");
	return 0;
}

int receiver_qdisc_ensure(uint32_t ifindex, bool *made, struct error *err)
{
	LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = ifindex, .attach_point = BPF_TC_INGRESS);

	if (!bpf_tc_hook_create(&hook))
		*made = true;
	else if (errno != EEXIST)
		return error_set(err, "cannot add a clsact qdisc: %m");
	return 0;
}

int receiver_qdisc_release(struct netlink *netlink, uint32_t ifindex, struct error *err)
{
	LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = ifindex,
		    .attach_point = BPF_TC_INGRESS | BPF_TC_EGRESS);
	struct survey survey = { .filter = &(struct receiver_filter){ .ifindex = ifindex } };

	if (survey_run(netlink, TC_H_MIN_INGRESS, &survey, err) ||
	    survey_run(netlink, TC_H_MIN_EGRESS, &survey, err))
		return -1;
	if (!survey.filters && bpf_tc_hook_destroy(&hook))
		return error_set(err, "cannot remove the clsact qdisc: %m");
	return 0;
}
