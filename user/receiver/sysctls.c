// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "receiver/sysctls.h"

#include <sys/param.h>

#include "net/sysctl.h"

enum {
	ARP_IGNORE_OTHER_DEVICES = 1,
	ARP_IGNORE_OTHER_SUBNETS = 2,
	ARP_IGNORE_ALL = 8
};
enum {
	ARP_ANNOUNCE_OWN_ADDRESS = 2
};
enum {
	RP_FILTER_STRICT = 1,
	RP_FILTER_LOOSE = 2
};

struct sysctl {
	const char *name;
	bool host_wide;
	int wanted;
	/* The kernel acts on the greater of a device's value and the host-wide one. */
	bool (*works)(const struct receiver_host *host, int effective);
};

static bool arp_ignore_works(UNUSED const struct receiver_host *host, int effective)
{
	return effective == ARP_IGNORE_OTHER_DEVICES || effective == ARP_IGNORE_OTHER_SUBNETS ||
	       effective == ARP_IGNORE_ALL;
}

/* On a device, 0 defers to the host-wide value, which has its own row in `sysctls`. */
static bool device_arp_ignore_works(const struct receiver_host *host, int effective)
{
	return !effective || arp_ignore_works(host, effective);
}

static bool arp_announce_works(UNUSED const struct receiver_host *host, int effective)
{
	return effective == ARP_ANNOUNCE_OWN_ADDRESS;
}

/* Strict filtering lets clients in only by the device that their replies leave by. */
static bool rp_filter_works(const struct receiver_host *host, int effective)
{
	bool routed = false;

	array_for_each(gateway, &host->gateways) {
		if (gateway->destination.family != HB_IPV4)
			continue;
		if (gateway->ifindex == host->link->ifindex)
			return true;
		routed = true;
	}
	return effective != RP_FILTER_STRICT || !routed;
}

/*
 * The ARP sysctls are host-wide because any device on the network would answer for a VIP, or give
 * it as the sender of a request. Indexes are those of rx_state.sysctls: only append.
 */
static const struct sysctl sysctls[] = {
	{ "arp_ignore", true, ARP_IGNORE_OTHER_DEVICES, arp_ignore_works },
	{ "arp_announce", true, ARP_ANNOUNCE_OWN_ADDRESS, arp_announce_works },
	{ "arp_ignore", false, ARP_IGNORE_OTHER_DEVICES, device_arp_ignore_works },
	{ "rp_filter", false, RP_FILTER_LOOSE, rp_filter_works },
};

_Static_assert(ARRAY_SIZE(sysctls) <= RX_SYSCTLS_MAX, "rx_state has no room");

static const char *sysctl_scope(const struct receiver_host *host, const struct sysctl *sysctl)
{
	return sysctl->host_wide ? "all" : host->link->name;
}

static int sysctl_examine(const struct receiver_host *host, const struct sysctl *sysctl, int *value,
			  bool *works, struct error *err)
{
	int host_wide;

	if (sysctl_read(sysctl_scope(host, sysctl), sysctl->name, value, err) ||
	    sysctl_read("all", sysctl->name, &host_wide, err))
		return -1;
	*works = sysctl->works(host, MAX(*value, host_wide));
	return 0;
}

static int sysctl_change(struct receiver_host *host, const struct sysctl *sysctl, int value,
			 struct error *err)
{
	host->changed = true;
	return sysctl_write(sysctl_scope(host, sysctl), sysctl->name, value, err);
}

static const struct rx_sysctl *held_by_another(const struct receiver_host *host, size_t index)
{
	array_for_each(other, &host->others)
		if (sysctls[index].host_wide && other->state.sysctls[index].changed)
			return &other->state.sysctls[index];
	return NULL;
}

int receiver_sysctls_plan(const struct receiver_host *host, struct receiver *next,
			  struct error *err)
{
	/* IPv4 sorts first. IPv6 needs nothing: it answers only for the device's own addresses. */
	if (next->config.vips.items[0].family != HB_IPV4)
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(sysctls); i++) {
		const struct rx_sysctl *own = &host->own.state.sysctls[i];
		const struct rx_sysctl *held = own->changed ? own : held_by_another(host, i);
		bool works;
		int value;

		if (sysctl_examine(host, &sysctls[i], &value, &works, err))
			return -1;
		if (held)
			next->state.sysctls[i] = *held;
		else if (!works)
			next->state.sysctls[i] = (struct rx_sysctl){ true, value };
	}
	return 0;
}

int receiver_sysctls_apply(struct receiver_host *host, const struct receiver *receiver,
			   struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(sysctls); i++) {
		bool works;
		int value;

		if (!receiver->state.sysctls[i].changed)
			continue;
		if (sysctl_examine(host, &sysctls[i], &value, &works, err) ||
		    (!works && sysctl_change(host, &sysctls[i], sysctls[i].wanted, err)))
			return -1;
	}
	return 0;
}

int receiver_sysctls_release(struct receiver_host *host, const struct receiver *from,
			     const struct receiver *to, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(sysctls); i++) {
		const struct sysctl *sysctl = &sysctls[i];
		const struct rx_sysctl *held = &from->state.sysctls[i];
		int value;

		if (!held->changed || to->state.sysctls[i].changed || held_by_another(host, i))
			continue;
		if (sysctl_read(sysctl_scope(host, sysctl), sysctl->name, &value, err) ||
		    (value == sysctl->wanted && sysctl_change(host, sysctl, held->earlier, err)))
			return -1;
	}
	return 0;
}

size_t receiver_sysctls_review(const struct receiver_host *host,
			       struct sysctl_need needs[RX_SYSCTLS_MAX])
{
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(sysctls); i++) {
		struct error ignored;
		bool works;
		int value;

		if (!sysctl_examine(host, &sysctls[i], &value, &works, &ignored) && !works)
			needs[count++] = (struct sysctl_need){ sysctl_scope(host, &sysctls[i]),
							       sysctls[i].name, sysctls[i].wanted };
	}
	return count;
}
