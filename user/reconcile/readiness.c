// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/readiness.h"

#include <sys/param.h>

#include "util/clock.h"

const char *const vip_reasons[] = {
	[VIP_READY] = "",
	[VIP_UNREACHABLE] = "there is no way to any backend",
	[VIP_EMPTY] = "there are no backends",
	[VIP_STARTING] = "the first health checks are under way",
	[VIP_FETCHING] = "it is fetching its peers' flows",
	[VIP_SHORTAGE] = "too few backends are healthy",
	[VIP_HELD_DOWN] = "it has recovered, and is held down against flapping",
	[VIP_NO_LINK] = "no interface has both the program and a carrier",
	[VIP_WITHDRAWN] = "withdrawn by command",
};

/*
 * Until every backend has been judged, this balancer's table may differ from the fleet's. That
 * keeps it from joining, but a later newcomer does not make it leave.
 */
static enum vip_state service_state(const struct applied_service *service, bool was_ready)
{
	enum vip_state state = service->backends.count ? VIP_UNREACHABLE : VIP_EMPTY;
	bool starting = false;

	array_for_each(backend, &service->backends) {
		starting |= backend->state->status == BACKEND_STARTING;
		if (backend->planned->live_path.forward)
			state = VIP_READY;
	}
	if (starting)
		return was_ready ? state : VIP_STARTING;
	return service->planned->shortage && service->config->on_shortage == ON_SHORTAGE_WITHDRAW
		       ? VIP_SHORTAGE
		       : state;
}

static void vips_judge_services(struct readiness *readiness, const struct readiness *before,
				const struct applied_services *services)
{
	array_for_each(service, services) {
		array_for_each(address, &service->config->vips) {
			struct vip_readiness *vip = addr_search(&readiness->vips, address, address);
			const struct vip_readiness *earlier =
				addr_search(&before->vips, address, address);
			enum vip_state state =
				service_state(service, earlier && earlier->state == VIP_READY);

			vip->state = MAX(state, vip->state) >= VIP_STARTING
					     ? MAX(state, vip->state)
					     : MIN(state, vip->state);
		}
	}
}

/* Only faults are held against a VIP, not what the operator did. */
static void vip_hold_down(struct vip_readiness *vip, const struct vip_readiness *earlier,
			  uint32_t hold_ms, int64_t *due_ms)
{
	int64_t now = clock_ms();

	if (!earlier || vip->state == VIP_WITHDRAWN || vip->state == VIP_EMPTY)
		return;
	vip->faltered =
		earlier->faltered || (earlier->state == VIP_READY && vip->state != VIP_READY);
	if (!vip->faltered || vip->state != VIP_READY)
		return;
	vip->fit_since_ms = earlier->fit_since_ms ?: now;
	if (now >= vip->fit_since_ms + hold_ms) {
		*vip = (struct vip_readiness){ vip->address, .state = VIP_READY };
		return;
	}
	vip->state = VIP_HELD_DOWN;
	*due_ms = MIN(*due_ms ?: INT64_MAX, vip->fit_since_ms + hold_ms);
}

/* A VIP without backends does not count, nor does a new one once the balancer is ready. */
static enum vip_state balancer_state(const struct readiness *readiness, bool was_ready)
{
	enum vip_state best = VIP_EMPTY;
	enum vip_state worst = VIP_READY;

	array_for_each(vip, &readiness->vips) {
		best = MIN(best, vip->state);
		if (vip->state != VIP_EMPTY &&
		    !(was_ready && (vip->state == VIP_STARTING || vip->state == VIP_FETCHING)))
			worst = MAX(worst, vip->state);
	}
	return worst ?: best;
}

struct readiness readiness_judge(const struct readiness *before, const struct model *model,
				 const struct plan *plan, const struct applied_services *services,
				 bool linked, bool fetching)
{
	enum vip_state whole = linked ? VIP_READY : VIP_NO_LINK;
	struct readiness readiness = { .state = VIP_READY };

	if (model->withdrawn)
		whole = VIP_WITHDRAWN;
	array_for_each(vip, &plan->vips)
		if (vip->serves)
			*array_push(&readiness.vips) =
				(struct vip_readiness){ vip->address, .state = whole ?: VIP_EMPTY };
	vips_judge_services(&readiness, before, services);
	array_for_each(vip, &readiness.vips) {
		const struct vip_readiness *earlier =
			addr_search(&before->vips, address, &vip->address);

		vip_hold_down(vip, earlier, model->running.hold_down_ms, &readiness.due_ms);
		/* That keeps it from joining, but does not make it leave. */
		if (fetching && vip->state == VIP_READY &&
		    !(earlier && earlier->state == VIP_READY))
			vip->state = VIP_FETCHING;
	}
	readiness.state = whole
				  ?: balancer_state(&readiness, before->vips.count &&
									before->state == VIP_READY);
	return readiness;
}
