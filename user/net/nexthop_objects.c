// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "net/nexthop_objects.h"

#include <linux/nexthop.h>

static void group_read(const struct nlmsghdr *message, void *context)
{
	const struct nlattr *attributes[NHA_MAX + 1];
	struct nexthop_object *object = context;
	const struct nexthop_grp *members;

	netlink_attributes(message, sizeof(struct nhmsg), attributes, NHA_MAX);
	if (!attributes[NHA_GROUP]) {
		*array_push(&object->members) = (struct nexthop_member){ object->id, .weight = 1 };
		return;
	}
	members = mnl_attr_get_payload(attributes[NHA_GROUP]);
	for (size_t i = 0; i < mnl_attr_get_payload_len(attributes[NHA_GROUP]) / sizeof(*members);
	     i++)
		*array_push(&object->members) =
			(struct nexthop_member){ members[i].id, .weight = members[i].weight + 1 };
}

static void member_read(const struct nlmsghdr *message, void *context)
{
	const struct nhmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *attributes[NHA_MAX + 1];
	struct nexthop_member *member = context;

	netlink_attributes(message, sizeof(*header), attributes, NHA_MAX);
	if (!(header->nh_flags & (RTNH_F_DEAD | RTNH_F_LINKDOWN)))
		member->ifindex = netlink_u32(attributes[NHA_OIF]);
	if (attributes[NHA_GATEWAY])
		member->gateway = addr_from_bytes(header->nh_family,
						  mnl_attr_get_payload(attributes[NHA_GATEWAY]));
}

static void object_ask(struct netlink *netlink, uint32_t id, netlink_reader reader, void *context)
{
	mnl_attr_put_u32(netlink_begin(netlink, RTM_GETNEXTHOP, 0, sizeof(struct nhmsg)), NHA_ID,
			 id);
	netlink_finish(netlink, reader, context);
}

void nexthop_object_read(struct netlink *netlink, uint32_t id, struct nexthop_object *object)
{
	if (object->id == id)
		return;
	object->id = id;
	object->members.count = 0;
	object_ask(netlink, id, group_read, object);
	array_for_each(member, &object->members)
		object_ask(netlink, member->id, member_read, member);
}
