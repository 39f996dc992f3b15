/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The part of a pass that changes how packets are forwarded. */
#pragma once

#include "reconcile/pass.h"

/* Once the pass's tables are staged. It holds the data plane's `writing`, and publishes. */
int commit_run(struct pass *pass);
