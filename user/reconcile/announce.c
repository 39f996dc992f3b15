// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/announce.h"

#include <stdlib.h>

#include "net/announced_routes.h"
#include "util/events.h"

#define NOTED_VIPS_MAX 20

/* What the last daemon announced stays so, with no wait and no flap. */
static struct readiness readiness_recall(const struct announced_routes *routes)
{
	struct readiness recalled = { .state = VIP_READY };

	array_for_each(route, routes)
		array_push(&recalled.vips)->address = route->address;
	return recalled;
}

static void readiness_note(const struct readiness *before, const struct readiness *after)
{
	size_t noted = 0;

	array_for_each(vip, &after->vips) {
		const struct vip_readiness *earlier =
			addr_search(&before->vips, address, &vip->address);
		bool ready = vip->state == VIP_READY;

		if (ready != (earlier && earlier->state == VIP_READY) && noted++ < NOTED_VIPS_MAX)
			event_note("announce",
				   json_pack("{ss sb}", "vip", addr_text(&vip->address).text,
					     "ready", ready),
				   "VIP %s: %s%s", addr_text(&vip->address).text,
				   ready ? "announced" : "withdrawn: ", vip_reasons[vip->state]);
	}
	if (noted > NOTED_VIPS_MAX)
		event_note("announce", NULL, "and %zu more VIPs", noted - NOTED_VIPS_MAX);
}

static int routes_sync(struct netlink *netlink, const struct announced_routes *present,
		       uint32_t table, const struct readiness *readiness, struct error *err)
{
	int result = 0;

	array_for_each(vip, &readiness->vips)
		if (vip->state == VIP_READY && !addr_search(present, address, &vip->address))
			result |= announced_route_add(
				netlink, &(struct announced_route){ vip->address, table }, err);
	array_for_each(route, present) {
		const struct vip_readiness *vip =
			addr_search(&readiness->vips, address, &route->address);

		if (!vip || vip->state != VIP_READY)
			result |= announced_route_remove(netlink, route, err);
	}
	return result;
}

static int routes_clear(struct netlink *netlink, uint32_t table, struct error *err)
{
	struct announced_routes routes = { 0 };
	int result = announced_routes_read(netlink, table, &routes, err)
			     ?: routes_sync(netlink, &routes, table,
					    &(struct readiness){ .due_ms = 0 }, err);

	free(routes.items);
	return result;
}

void announce_sync(struct netlink *netlink, struct applied_state *applied,
		   const struct config *previous, const struct applied_state *published)
{
	uint32_t earlier_table = previous ? previous->announce_table : 0;
	uint32_t table = applied->model->running.announce_table;
	struct announced_routes present = { 0 };
	struct error err;
	int failed = table ? announced_routes_read(netlink, table, &present, &err) : 0;
	struct readiness recalled = readiness_recall(&present);
	const struct readiness *before = published ? &published->readiness : &recalled;

	applied->readiness =
		readiness_judge(before, applied->model, &applied->plan, &applied->services,
				applied_is_linked(applied), applied->net.fetching);
	if (table) {
		readiness_note(before, &applied->readiness);
		failed |= routes_sync(netlink, &present, table, &applied->readiness, &err);
	}
	if (earlier_table && earlier_table != table)
		failed |= routes_clear(netlink, earlier_table, &err);
	if (failed)
		applied_add_problem(applied, true, mem_format("announce: %s", err.text));
	free(recalled.vips.items);
	free(present.items);
}

void announce_withdraw_all(struct netlink *netlink, const struct config *config)
{
	struct error retried; /* by announce_sync() */

	if (config->announce_table)
		announced_routes_withdraw(netlink, config->announce_table, &retried);
}
