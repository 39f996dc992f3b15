/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Which VIPs are on which of the balancer's links, and its role there. It changes nothing. */
#pragma once

#include "dataplane/plan.h"
#include "reconcile/interfaces.h"

/* Fills `net->vip_links`, without verdicts. `leaving`: the program is about to be detached. */
void vip_survey(struct net_snapshot *net, const struct model *model, const struct plan *plan,
		const struct interface_list *interfaces, bool leaving);
/* Takes the role from those whose interface has turned out to lack the program. */
void vip_survey_revise(struct net_snapshot *net, const struct interface_list *interfaces);
