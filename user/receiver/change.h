/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Setting a receiver up and taking it down. After a failure the host is as it was. */
#pragma once

#include "receiver/host.h"

/* Both need `host->link`, and keep `host->own` and `host->changed` up to date. */
int receiver_up(struct receiver_host *host, const struct receiver_config *config,
		struct error *err);
int receiver_down(struct receiver_host *host, struct error *err);
