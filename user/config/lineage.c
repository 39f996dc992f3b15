// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "config/lineage.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

static void owners_add(struct port_owners *owners, const struct service *service,
		       struct owned_ports owned)
{
	array_for_each(range, &service->ports) {
		owned.first = range->first;
		owned.last = range->last;
		*array_push(owners) = owned;
	}
}

struct port_owners lineage_owners(const struct config *config)
{
	static const uint8_t numbers[PROTOCOL_COUNT] = { IPPROTO_TCP, IPPROTO_UDP };
	struct port_owners owners = { 0 };

	for (size_t i = 0; i < config->services.count; i++) {
		const struct service *service = &config->services.items[i];

		array_for_each(vip, &service->vips)
			for (uint32_t protocol = 0; protocol < PROTOCOL_COUNT; protocol++)
				if (service->protocols >> protocol & 1)
					owners_add(&owners, service,
						   (struct owned_ports){ *vip, numbers[protocol],
									 .owner = i });
	}
	return owners;
}

static void lineage_add(struct lineage *lineage, const struct service *from,
			const struct service *to, uint64_t ports)
{
	struct descent *descent = array_push(lineage);

	memcpy(descent->from, from->name, sizeof(descent->from));
	memcpy(descent->to, to->name, sizeof(descent->to));
	descent->ports = ports;
}

struct lineage lineage_find(const struct config *before, const struct config *after)
{
	struct port_owners owners[] = { lineage_owners(before), lineage_owners(after) };
	struct successions successions = successions_find(&owners[0], &owners[1]);
	bool *succeeds = mem_alloc(after->services.count, sizeof(*succeeds));
	struct lineage lineage = { 0 };
	size_t at = 0;

	array_for_each(each, &successions)
		if (each->to != NO_OWNER)
			succeeds[each->to] = true;
	for (size_t i = 0; i < before->services.count; i++) {
		const struct service *old = &before->services.items[i];
		const struct service *namesake = config_find(after, old->name);
		size_t first = lineage.count;
		uint64_t ports = 0;

		for (; at < successions.count && successions.items[at].from == i; at++) {
			const struct succession *each = &successions.items[at];

			ports += each->ports;
			if (each->to != NO_OWNER)
				lineage_add(&lineage, old, &after->services.items[each->to],
					    each->ports);
		}
		if (first == lineage.count && namesake &&
		    !succeeds[namesake - after->services.items])
			lineage_add(&lineage, old, namesake, 0);
		while (first < lineage.count)
			lineage.items[first++].ports_before = ports;
	}
	free(succeeds);
	free(successions.items);
	free(owners[0].items);
	free(owners[1].items);
	return lineage;
}

struct lineage lineage_from(const struct lineage *lineage, const char *name)
{
	return array_search_all(lineage, name, text_order);
}
