/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Whether this balancer should get each VIP's traffic. It changes nothing. */
#pragma once

#include "reconcile/applied_service.h"

/* A VIP with several services has the greatest of those from VIP_STARTING on, or else the least. */
enum vip_state {
	VIP_READY,
	VIP_UNREACHABLE,
	VIP_EMPTY,
	VIP_STARTING,
	VIP_FETCHING,
	VIP_SHORTAGE,
	VIP_HELD_DOWN,
	VIP_NO_LINK,
	VIP_WITHDRAWN,
};

struct vip_readiness {
	struct hb_addr address;
	enum vip_state state;
	bool faltered; /* it failed, and has not yet been fit for a whole hold-down since */
	int64_t fit_since_ms;
};

struct readiness {
	ARRAY(struct vip_readiness) vips; /* as in the plan */
	enum vip_state state; /* of the balancer */
	int64_t due_ms; /* when a hold-down ends, or 0 */
};

extern const char *const vip_reasons[];

/* `linked`: some interface has the program and a carrier. `fetching`: flows, from peers. */
struct readiness readiness_judge(const struct readiness *before, const struct model *model,
				 const struct plan *plan, const struct applied_services *services,
				 bool linked, bool fetching);
