// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "daemon/packet_io.h"

#include <stdlib.h>

#include "dataplane/slow_path.h"
#include "util/events.h"
#include "util/loop.h"

#define HELD_POLL_MS 1

struct packet_io {
	struct loop_events events;
	const struct applied_state *applied;
	struct slow_path *slow_path;
	struct event *slow_timer;
	struct pmtus *pmtus;
	void (*pmtu_fell)(void *context);
	void *context;
};

static void on_slow_path(UNUSED int fd, UNUSED short what, void *context)
{
	struct packet_io *io = context;

	if (slow_path_run(io->slow_path, &io->applied->net.links))
		timer_set(io->slow_timer, HELD_POLL_MS);
}

/* Where the service's backends on that host begin, or would: there may be one for each port. */
static size_t service_first_on(const struct plan_service *service, const struct hb_addr *host)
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
	return low;
}

/* Whether this balancer sends tunnel packets like the one that is quoted. */
static bool pmtu_is_plausible(const struct plan *plan, const struct pmtu *pmtu)
{
	array_for_each(service, &plan->services) {
		for (size_t i = service_first_on(service, &pmtu->destination);
		     i < service->backends.count; i++) {
			const struct plan_backend *backend = &service->backends.items[i];

			if (!addr_equal(&backend->key.address, &pmtu->destination))
				break;
			if (hb_forward_is_tunnel(backend->path.forward) &&
			    addr_equal(&backend->path.source, &pmtu->source) &&
			    pmtu->mtu < backend->path.mtu)
				return true;
		}
	}
	return false;
}

static void on_icmp(int fd, UNUSED short what, void *context)
{
	struct packet_io *io = context;
	struct pmtu pmtu;

	if (!pmtu_read(fd, &pmtu) ||
	    !nexthops_find(&io->applied->net.backends, &pmtu.destination) ||
	    !pmtu_is_plausible(&io->applied->plan, &pmtu) || !pmtus_note(io->pmtus, pmtu))
		return;
	event_note("path", NULL, "backend %s: an ICMP error lowers the path's MTU to %u",
		   addr_text(&pmtu.destination).text, pmtu.mtu);
	io->pmtu_fell(io->context);
}

struct packet_io *packet_io_open(struct event_base *base, struct pmtus *pmtus,
				 void (*pmtu_fell)(void *context), void *context)
{
	struct packet_io *io = mem_alloc(1, sizeof(*io));

	*io = (struct packet_io){ .events = { base, .context = io },
				  .pmtus = pmtus,
				  .pmtu_fell = pmtu_fell,
				  .context = context };
	return io;
}

void packet_io_close(struct packet_io *io)
{
	loop_events_free(&io->events);
	slow_path_close(io->slow_path);
	shared_release(io->applied);
	free(io);
}

void packet_io_follow(struct packet_io *io, const struct applied_state *applied)
{
	shared_release(io->applied);
	io->applied = shared_hold(applied);
}

int packet_io_listen(struct packet_io *io, struct dataplane *dataplane, struct error *err)
{
	static const enum hb_family families[] = { HB_IPV4, HB_IPV6 };

	io->slow_path = slow_path_open(dataplane, err);
	if (!io->slow_path)
		return -1;
	io->slow_timer = loop_add_timer(&io->events, on_slow_path);
	loop_add_reader(&io->events, slow_path_fd(io->slow_path), on_slow_path);
	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		/* It stays open until the process ends. A kernel may lack IPv6. */
		int fd = pmtu_open(families[i]);

		if (fd >= 0)
			loop_add_reader(&io->events, fd, on_icmp);
	}
	return 0;
}
