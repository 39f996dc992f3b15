// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The packets that the daemon itself deals with: the slow path's, and ICMP errors about tunnels. */
#include "daemon/daemon.h"

#include "util/events.h"
#include "util/loop.h"

#define HELD_POLL_MS 1

static void on_slow_path(UNUSED int fd, UNUSED short what, void *context)
{
	struct daemon *daemon = context;

	if (slow_path_run(daemon->slow_path, &daemon->applied->net.links))
		timer_set(daemon->slow_timer, HELD_POLL_MS);
}

/* The first of the service's backends that is not before that host in order, or null. */
static const struct plan_backend *service_first_on(const struct plan_service *service,
						   const struct hb_addr *host)
{
	size_t high = service->backends.count;
	size_t low = 0;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (addr_order(&service->backends.items[middle].key.address, host) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low < service->backends.count ? &service->backends.items[low] : NULL;
}

/* Whether this balancer sends tunnel packets like the one that is quoted. */
static bool pmtu_is_plausible(const struct plan *plan, const struct pmtu *pmtu)
{
	array_for_each(service, &plan->services) {
		for (const struct plan_backend *backend =
			     service_first_on(service, &pmtu->destination);
		     backend && backend < service->backends.items + service->backends.count &&
		     addr_equal(&backend->key.address, &pmtu->destination);
		     backend++)
			if (hb_forward_is_tunnel(backend->path.forward) &&
			    addr_equal(&backend->path.source, &pmtu->source) &&
			    pmtu->mtu < backend->path.mtu)
				return true;
	}
	return false;
}

static void on_icmp(int fd, UNUSED short what, void *context)
{
	struct daemon *daemon = context;
	struct pmtu pmtu;

	if (!pmtu_read(fd, &pmtu) ||
	    !nexthops_find(&daemon->applied->net.backends, &pmtu.destination) ||
	    !pmtu_is_plausible(&daemon->applied->plan, &pmtu) || !pmtus_note(&daemon->pmtus, pmtu))
		return;
	event_note("path", NULL, "backend %s: an ICMP error lowers the path's MTU to %u",
		   addr_text(&pmtu.destination).text, pmtu.mtu);
	daemon_settle(daemon);
}

int daemon_listen(struct daemon *daemon, struct error *err)
{
	static const enum hb_family families[] = { HB_IPV4, HB_IPV6 };

	daemon->slow_path = slow_path_open(daemon->reconciler.dataplane, err);
	if (!daemon->slow_path)
		return -1;
	daemon->slow_timer = daemon_event(daemon, -1, 0, on_slow_path);
	event_add(daemon_event(daemon, slow_path_fd(daemon->slow_path), EV_READ | EV_PERSIST,
			       on_slow_path),
		  NULL);
	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		/* It stays open until the process ends. A kernel may lack IPv6. */
		int fd = pmtu_open(families[i]);

		if (fd >= 0)
			event_add(daemon_event(daemon, fd, EV_READ | EV_PERSIST, on_icmp), NULL);
	}
	return 0;
}
