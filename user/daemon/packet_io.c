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

/* Whether this balancer sends tunnel packets like the one that is quoted. */
static bool pmtu_is_plausible(const struct plan *plan, const struct pmtu *pmtu)
{
	array_for_each(service, &plan->services) {
		const struct plan_backend *backend =
			array_search(&service->backends, &pmtu->destination, addr_order);

		if (backend && hb_forward_is_tunnel(backend->path.forward) &&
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
