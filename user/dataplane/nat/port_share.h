/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* How the ports of the host's addresses are shared between it, NAT and peers. Pure functions. */
#pragma once

#include "nat.h"
#include "util/port_set.h"

/* The host's part: its range, less the reserved runs at both ends. */
struct port_range port_share_host(struct port_range range, const struct port_set *reserved);
/* How many that leaves for NAT. */
uint32_t port_share_count_nat(struct port_range host);
/* What should be reserved: `reserved` and, if NAT has too few, a block at one end of the range. */
struct port_set port_share_reserve(struct port_range range, const struct port_set *reserved);
/* Leaves the source the ports of that rank among so many balancers, whatever their own ranges. */
void port_share_divide(struct hb_nat_source *source, uint32_t rank, uint32_t balancers);
