// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/nat/port_share.h"

#include <sys/param.h>

#define NAT_PORTS_MIN 16384
/* So the block ends below Linux's default range, to which the host may return under sessions. */
#define NAT_PORTS_WANTED (32768 - HB_NAT_PORT_MIN)
/* As many as that range has. */
#define HOST_PORTS_MIN 28232

struct port_range port_share_host(struct port_range range, const struct port_set *reserved)
{
	while (range.first < range.last && port_set_has(reserved, range.first))
		range.first++;
	while (range.first < range.last && port_set_has(reserved, range.last))
		range.last--;
	return range;
}

uint32_t port_share_count_nat(struct port_range host)
{
	return MAX(host.first - HB_NAT_PORT_MIN, 0) + UINT16_MAX -
	       MAX(host.last, HB_NAT_PORT_MIN - 1);
}

/* Gives how many NAT then has. */
static uint32_t block_reserve(struct port_set *reserved, struct port_range host, bool at_top)
{
	uint32_t usable = 0;

	for (uint32_t port = host.first; port <= host.last; port++)
		usable += !port_set_has(reserved, port);
	for (; usable > HOST_PORTS_MIN && port_share_count_nat(host) < NAT_PORTS_WANTED; usable--) {
		uint16_t port = at_top ? host.last : host.first;

		port_set_add(reserved, (struct port_range){ port, port });
		host = port_share_host(host, reserved);
	}
	return port_share_count_nat(host);
}

struct port_set port_share_reserve(struct port_range range, const struct port_set *reserved)
{
	const struct port_range host = port_share_host(range, reserved);
	struct port_set bottom = *reserved;
	struct port_set top = *reserved;
	uint32_t count;

	if (port_share_count_nat(host) >= NAT_PORTS_MIN)
		return *reserved;
	count = block_reserve(&bottom, host, false);
	/* A block costs the host less where it takes in ports that are reserved already. */
	return count < NAT_PORTS_WANTED && block_reserve(&top, host, true) > count ? top : bottom;
}

void port_share_divide(struct hb_nat_source *source, uint32_t rank, uint32_t balancers)
{
	const uint32_t all = UINT16_MAX + 1 - HB_NAT_PORT_MIN;
	const uint32_t first = source->first_port - HB_NAT_PORT_MIN;
	uint32_t step = balancers;
	uint32_t passed;

	/* So that a port has the same remainder after the run has wrapped. */
	while (all % step)
		step++;
	passed = (rank + step - first % step) % step;
	source->first_port = HB_NAT_PORT_MIN + (first + passed) % all;
	source->port_count = (source->port_count + step - 1 - passed) / step;
	source->ports_skipped = step - 1;
}
