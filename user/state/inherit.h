/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Hands backends, with their health and drains, to the services that take over their ports. */
#pragma once

#include "state/model.h"

/*
 * For a model whose configuration has been edited since `before`, and that has yet to be settled.
 * `lines` gets one for each service that inherits from another. It may be null.
 * Returns how many backends lose their flows, because there is no room for more copies.
 */
size_t model_inherit(struct model *model, const struct config *before, json_t *lines);
/*
 * Once it is settled: refuses a merge whose parts' drains together take all its backends. Of any
 * other successor that is left so, it warns.
 */
int model_check_inherited_drains(const struct model *model, const struct model *before,
				 json_t *warnings, struct error *err);
/* Whether a backend that was up in `old` may count as up in `service` until it is checked there. */
bool service_trusts_health(const struct service *service, const struct service *old,
			   const struct hb_backend_key *key);
