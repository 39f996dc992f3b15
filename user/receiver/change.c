// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "receiver/change.h"

#include <stdlib.h>

#include "receiver/load.h"
#include "receiver/sysctls.h"

static int vips_add(struct receiver_host *host, const struct receiver *receiver, struct error *err)
{
	const struct link *home = receiver_host_home(host, host->link);

	if (addresses_read(host->netlink, &host->addresses, err))
		return -1;
	array_for_each(vip, &receiver->config.vips) {
		if (receiver_host_address(host, home->ifindex, vip))
			continue;
		if (address_add(host->netlink, home->ifindex, vip, err))
			return error_prefix(err, "%s", home->name);
		host->changed = true;
	}
	return 0;
}

static bool vip_is_shared(const struct receiver_host *host, const struct hb_addr *vip,
			  const struct link *home)
{
	array_for_each(other, &host->others)
		if (receiver_config_has_vip(&other->config, vip) &&
		    receiver_host_home(
			    host, links_find_index(&host->links, other->filter.ifindex)) == home)
			return true;
	return false;
}

/* From wherever they are, since the device may have been in another VRF when they were added. */
static int vips_release(struct receiver_host *host, const struct receiver *from,
			const struct receiver *to, struct error *err)
{
	if (addresses_read(host->netlink, &host->addresses, err))
		return -1;
	array_for_each(address, &host->addresses) {
		const struct link *home = links_find_index(&host->links, address->ifindex);
		const struct hb_addr *vip = &address->addr;

		if (address->ours && home && receiver_config_has_vip(&from->config, vip) &&
		    !receiver_config_has_vip(&to->config, vip) && !vip_is_shared(host, vip, home) &&
		    address_remove(host->netlink, home->ifindex, vip, err))
			return error_prefix(err, "%s", home->name);
	}
	return 0;
}

/* It looks afresh, since it may be undoing a change. A `program_fd` of -1 removes the filter. */
static int filter_change(const struct receiver_host *host, const struct tc_filter *place,
			 int program_fd, struct error *err)
{
	struct tc_filter filter;

	if (tc_filter_find(host->netlink, place->ifindex, &place->kind, &filter, err))
		return -1;
	if (program_fd < 0)
		return filter.program_id ? tc_filter_remove(&filter, err) : 0;
	return tc_qdisc_ensure(place->ifindex, &(bool){ false }, err)
		       ?: tc_filter_set(&filter, program_fd, err);
}

static bool receiver_is_whole(const struct receiver *receiver)
{
	bool whole = receiver->filter.whole;

	array_for_each(clamp, &receiver->clamps)
		whole &= clamp->whole;
	return whole;
}

static int program_attach(struct receiver_host *host, const struct receiver *from,
			  const struct receiver *to, struct error *err)
{
	if (!receiver_exists(to) || (receiver_equal(from, to) && receiver_is_whole(from)))
		return 0;
	host->changed = true;
	if (filter_change(host, &to->filter, to->program_fd, err))
		return -1;
	array_for_each(clamp, &to->clamps)
		if (filter_change(host, clamp, to->clamp_fd, err))
			return -1;
	return 0;
}

static int clamps_release(struct receiver_host *host, const struct receiver *from,
			  const struct receiver *to, struct error *err)
{
	array_for_each(clamp, &from->clamps) {
		if (receiver_clamps_on(to, clamp->ifindex))
			continue;
		if (filter_change(host, clamp, -1, err) ||
		    (clamp->ifindex != from->filter.ifindex &&
		     tc_qdisc_release(host->netlink, clamp->ifindex, err)))
			return -1;
	}
	return 0;
}

static int clamps_plan(const struct receiver_host *host, struct receiver *next, struct error *err)
{
	struct links links = receiver_host_reply_links(host, &next->config);
	int result = 0;

	array_for_each(link, &links)
		if (!result && tc_qdisc_allows_egress(host->netlink, link->ifindex))
			result = receiver_find_clamp(host->netlink, next, link->ifindex,
						     array_push(&next->clamps), err);
	free(links.items);
	return result;
}

static int program_detach(struct receiver_host *host, const struct receiver *from,
			  const struct receiver *to, struct error *err)
{
	if (!receiver_exists(from) || receiver_exists(to))
		return 0;
	host->changed = true;
	return filter_change(host, &from->filter, -1, err);
}

/*
 * The program is attached first and detached last, because its maps hold what `down` needs if this
 * process is killed halfway. The ARP sysctls are set before a VIP is added and restored after it is
 * removed, so that the host never answers ARP for a VIP.
 */
static int receiver_move(struct receiver_host *host, const struct receiver *from,
			 const struct receiver *to, struct error *err)
{
	if (program_attach(host, from, to, err) || receiver_sysctls_apply(host, to, err) ||
	    vips_add(host, to, err) || vips_release(host, from, to, err) ||
	    receiver_sysctls_release(host, from, to, err) || clamps_release(host, from, to, err))
		return -1;
	return program_detach(host, from, to, err);
}

/* On success it swaps `next` with `host->own`, so that the caller closes the old receiver. */
static int receiver_replace(struct receiver_host *host, struct receiver *next, struct error *err)
{
	struct receiver before = host->own;
	struct error ignored;

	if (receiver_move(host, &before, next, err)) {
		receiver_move(host, next, &before, &ignored);
		return -1;
	}
	host->own = *next;
	*next = before;
	return 0;
}

static int device_check(const struct receiver_host *host, const struct receiver_config *config,
			struct error *err)
{
	if (!host->link->ethernet)
		return error_set(err,
				 "not an Ethernet device; name the one that packets arrive on");
	array_for_each(vip, &config->vips)
		if (receiver_host_address(host, host->link->ifindex, vip))
			return error_set(err,
					 "it has the address %s, and would draw that traffic away "
					 "from the balancer; remove the address, or check --vip",
					 addr_text(vip).text);
	return 0;
}

int receiver_up(struct receiver_host *host, const struct receiver_config *config, struct error *err)
{
	struct receiver next = { .filter = host->own.filter, .program_fd = -1 };
	bool made_qdisc = false;
	struct error ignored;
	int result = 0;

	if (device_check(host, config, err) ||
	    tc_qdisc_ensure(host->link->ifindex, &made_qdisc, err))
		return -1;
	next.config = receiver_config_copy(config);
	receiver_host_route(host, config);
	next.state.made_qdisc = made_qdisc || host->own.state.made_qdisc;
	array_for_each(other, &host->others)
		next.state.made_qdisc |= !receiver_exists(&host->own) &&
					 receiver_clamps_on(other, host->link->ifindex);
	if (receiver_sysctls_plan(host, &next, err) || clamps_plan(host, &next, err) ||
	    receiver_load(&next, &host->own, err) || receiver_replace(host, &next, err))
		result = -1;
	else
		receiver_finish_takeover(&host->own, &next);
	if (result && made_qdisc)
		tc_qdisc_release(host->netlink, host->link->ifindex, &ignored);
	receiver_close(&next);
	return result;
}

int receiver_down(struct receiver_host *host, struct error *err)
{
	struct receiver none = { .filter = host->own.filter, .program_fd = -1 };
	bool made_qdisc = host->own.state.made_qdisc;

	if (receiver_replace(host, &none, err))
		return -1;
	receiver_close(&none);
	return made_qdisc ? tc_qdisc_release(host->netlink, host->link->ifindex, err) : 0;
}
