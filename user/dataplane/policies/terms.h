/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Publishes each service's struct hb_policy, and its backends' struct hb_terms. */
#pragma once

#include "dataplane/plan.h"
#include "dataplane/program.h"

/* Before the backends themselves, so that no packet finds one with another's terms. */
void terms_publish(const struct program *program, const struct plan_service *service);
/* The HB_LISTED_* flags of the service's policies. */
uint32_t policies_listed(const struct plan *plan, const struct plan_service *service, bool udp);
