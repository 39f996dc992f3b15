// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/backends.h"

#include <stdlib.h>
#include <string.h>

#include "dataplane/path.h"
#include "flow.h"
#include "util/addr.h"

struct holder {
	struct hb_addr address;
	uint32_t service;
	uint32_t id;
};

static int holder_order(const void *left, const void *right)
{
	return (int)(((const struct holder *)left)->service -
		     ((const struct holder *)right)->service)
		       ?: addr_order(left, right);
}

bool members_assign(const struct hb_member *members, struct plan *plan)
{
	ARRAY(struct holder) holders = { 0 };
	uint32_t unused = 0;

	for (uint32_t id = 1; id < HB_MEMBER_IDS; id++)
		if (member_service(&members[id]))
			*array_push(&holders) = (struct holder){ members[id].address,
								 member_service(&members[id]), id };
	array_sort(&holders, holder_order);
	array_for_each(service, &plan->services) {
		array_for_each(member, &service->members) {
			struct holder key = { member->address, service->id, 0 };
			const struct holder *holder = array_search(&holders, &key, holder_order);

			while (!holder && ++unused < HB_MEMBER_IDS &&
			       members[unused].address.family)
				continue;
			member->id = holder ? holder->id : unused;
		}
	}
	free(holders.items);
	return unused < HB_MEMBER_IDS;
}

uint16_t ticks_from_ms(uint32_t ms)
{
	return (ms + HB_TICK_MS - 1) / HB_TICK_MS;
}

static bool member_write(struct hb_member *record, const struct plan_service *service,
			 struct plan_member *member)
{
	static const struct hb_path none;
	bool live = member_service(record);
	uint32_t side = record->word & HB_MEMBER_PATH;
	struct hb_path path = path_build(member, live ? &record->path[side] : &none);
	bool turns = memcmp(&path, &record->path[side], sizeof(path)) != 0;
	uint32_t word = service->id << HB_MEMBER_SERVICE_SHIFT | member->keeps | (side ^ turns);

	/* Stores that change nothing would still take the line from every forwarding CPU. */
	if (!live)
		record->address = member->address;
	if (turns)
		record->path[!side] = path;
	for (size_t i = 0; i < ARRAY_SIZE(record->idle); i++)
		if (record->idle[i] != ticks_from_ms(service->idle_ms[i]))
			record->idle[i] = ticks_from_ms(service->idle_ms[i]);
	if (record->health != member->health || record->since != member->since) {
		record->health = member->health;
		record->since = member->since;
	}
	member->live_path = path;
	if (record->word != word)
		__atomic_store_n(&record->word, word, __ATOMIC_RELEASE);
	return live && turns;
}

bool members_write(struct hb_member *members, struct plan *plan)
{
	bool turned = false;

	array_for_each(service, &plan->services)
		array_for_each(member, &service->members)
			turned |= member_write(&members[member->id], service, member);
	return turned;
}

bool members_retire_others(struct hb_member *members, const struct plan *plan)
{
	bool *planned = mem_alloc(HB_MEMBER_IDS, sizeof(*planned));
	bool retired = false;

	array_for_each(service, &plan->services)
		array_for_each(member, &service->members)
			planned[member->id] = true;
	for (uint32_t id = 1; id < HB_MEMBER_IDS; id++) {
		if (planned[id] || !member_service(&members[id]))
			continue;
		/* A packet that has just chosen this member still needs its path. */
		__atomic_and_fetch(&members[id].word, HB_MEMBER_PATH, __ATOMIC_RELEASE);
		retired = true;
	}
	free(planned);
	return retired;
}
