// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "net/local_ports.h"

#include <stdlib.h>

#include "util/file.h"

#define TEXT_MAX 32

int local_ports_read(struct local_ports *ports, struct error *err)
{
	struct buffer text;
	char *rest;

	if (file_read("/proc/sys/net/ipv4/ip_local_port_range", TEXT_MAX, &text, err))
		return -1;
	ports->first = strtoul(text.data, &rest, 10);
	ports->last = strtoul(rest, NULL, 10);
	free(text.data);
	return 0;
}
