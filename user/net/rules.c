// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "net/rules.h"

#include <linux/fib_rules.h>

static void rule_read(const struct nlmsghdr *message, void *context)
{
	static const int selectors[] = { FRA_DST,	  FRA_IIFNAME,	  FRA_OIFNAME,
					 FRA_FWMARK,	  FRA_UID_RANGE,  FRA_IP_PROTO,
					 FRA_SPORT_RANGE, FRA_DPORT_RANGE };
	const struct fib_rule_hdr *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *attributes[FRA_MAX + 1];
	const struct hb_addr any = { 0 };
	struct rule *rule;

	if (header->family != AF_INET && header->family != AF_INET6)
		return;
	netlink_attributes(message, sizeof(*header), attributes, FRA_MAX);
	rule = array_push((struct rules *)context);
	rule->source = addr_from_bytes(
		header->family,
		attributes[FRA_SRC] ? mnl_attr_get_payload(attributes[FRA_SRC]) : any.word);
	rule->source_length = header->src_len;
	rule->table = netlink_u32(attributes[FRA_TABLE]);
	rule->inverted = header->flags & FIB_RULE_INVERT;
	rule->selective = header->tos;
	for (size_t i = 0; i < ARRAY_SIZE(selectors); i++)
		rule->selective |= attributes[selectors[i]] != NULL;
	rule->skips_default = header->action != FR_ACT_TO_TBL ||
			      (attributes[FRA_SUPPRESS_PREFIXLEN] &&
			       netlink_u32(attributes[FRA_SUPPRESS_PREFIXLEN]) != UINT32_MAX);
}

struct rules rules_read(struct netlink *netlink)
{
	static const enum hb_family families[] = { HB_IPV4, HB_IPV6 };
	struct rules rules = { 0 };

	netlink_dump(netlink, RTM_GETRULE, sizeof(struct fib_rule_hdr), rule_read, &rules,
		     &rules.count);
	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		bool present = false;

		array_for_each(rule, &rules)
			present |= rule->source.family == families[i];
		if (!present)
			*array_push(&rules) = (struct rule){ .source.family = families[i],
							     .table = RT_TABLE_MAIN };
	}
	return rules;
}

bool rule_matches(const struct rule *rule, const struct hb_addr *source)
{
	return rule->source.family == source->family &&
	       rule->inverted != (!rule->selective &&
				  addr_in_prefix(source, &rule->source, rule->source_length));
}
