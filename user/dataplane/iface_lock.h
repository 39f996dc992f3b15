/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One daemon for each interface. A claim ends when its process does. */
#pragma once

#include "net/links.h"

struct claims {
	int fd;
	uint64_t namespace;
};

int claims_open(struct claims *claims, struct error *err);
void claims_close(struct claims *claims);

int claim_take(const struct claims *claims, const struct link *link, struct error *err);
/* Fails if another process has the claim. */
int claim_test(const struct claims *claims, const struct link *link, struct error *err);
void claim_release(const struct claims *claims, uint32_t ifindex);
/* The same for a map, whose id is no namespace's. False if another process has it. */
bool claim_take_map(const struct claims *claims, uint32_t id);
