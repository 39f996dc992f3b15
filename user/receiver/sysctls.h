/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The sysctls that an IPv4 VIP needs. One that already has a value that works is left alone. */
#pragma once

#include "receiver/host.h"

/* Records in `next->state` which sysctls must change, and their values before any receiver. */
int receiver_sysctls_plan(const struct receiver_host *host, struct receiver *next,
			  struct error *err);
int receiver_sysctls_apply(struct receiver_host *host, const struct receiver *receiver,
			   struct error *err);
/* Puts back those that only `from` needed, unless someone has set them since. */
int receiver_sysctls_release(struct receiver_host *host, const struct receiver *from,
			     const struct receiver *to, struct error *err);

struct sysctl_need {
	const char *device;
	const char *name;
	int value;
};

/* Lists those that do not work as they are now, and returns how many. */
size_t receiver_sysctls_review(const struct receiver_host *host,
			       struct sysctl_need needs[RX_SYSCTLS_MAX]);
