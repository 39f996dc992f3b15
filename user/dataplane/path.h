/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Works a backend's outer headers out ahead, so that the data plane mostly copies them. */
#pragma once

#include "dataplane/plan.h"

/* `live` lends its next hop's MAC while the neighbour is unresolved, as after a flush. */
struct hb_path path_build(const struct plan_backend *backend, const struct hb_path *live);
