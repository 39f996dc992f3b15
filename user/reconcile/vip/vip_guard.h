/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Runs a vip_owner for each VIP on a link. It has a thread of its own, so that neither a long pass
 * nor a busy event loop makes a fellow balancer seem gone.
 */
#pragma once

#include "reconcile/vip/vip_link.h"

struct vip_guard;

struct vip_guard *vip_guard_open(struct error *err);
void vip_guard_close(struct vip_guard *guard);
/* An eventfd that is raised when a verdict has changed, so that a pass is due. */
int vip_guard_fd(const struct vip_guard *guard);

/*
 * Takes on the VIPs that have got a role, waits a moment for their verdicts, and fills in all that
 * there are. One that comes with `verdict.answers` set is answered for already.
 */
int vip_guard_decide(struct vip_guard *guard, struct vip_links *vips, struct error *err);
/* The program now does as `vips` says. Returns whether it has stopped answering for any VIP. */
bool vip_guard_publish(struct vip_guard *guard, const struct vip_links *vips);
