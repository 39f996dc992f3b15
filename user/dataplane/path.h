/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Builds a member's outer headers ahead, so that the data plane only copies them. */
#pragma once

#include "dataplane/plan.h"

/* `live` lends its next hop's MAC while the neighbour is unresolved, as after a flush. */
struct hb_path path_build(const struct plan_member *member, const struct hb_path *live);
/* The bytes that forwarding adds to a packet. */
__u32 path_overhead(enum hb_forward forward, enum hb_family family);
