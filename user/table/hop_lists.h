/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Second chance: for each slot, the backend that takes its new flows, and those that may own old
 * ones. Under rendezvous a backend's rank does not depend on the others, so a balancer with no
 * history can tell who a slot has belonged to.
 */
#pragma once

#include "hops.h"
#include "table/table.h"

enum standing {
	STANDING_TAKES, /* new flows */
	STANDING_KEEPS,
	STANDING_DOUBTFUL, /* it may be dead, and would then swallow what is meant for later hops */
};

/*
 * `spec` has every backend at its full weight, and `standings` has one for each. It fills
 * `entries`, as many as hb_hop_list_index(size, size), with the slots and then the chains, as
 * table_build() does.
 */
void hop_lists_build(const struct table_spec *spec, const uint8_t *standings, uint16_t *entries);
