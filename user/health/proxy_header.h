/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The PROXY protocol's header, with which a check begins if the service's connections do. */
#pragma once

#include "config/check.h"
#include "util/addr.h"

/* A TCP connection's two ends, of one family. */
struct proxy_ends {
	struct hb_addr source;
	struct hb_addr destination;
	uint16_t source_port;
	uint16_t destination_port;
};

void proxy_header_build(struct check_bytes *header, enum proxy_protocol version,
			const struct proxy_ends *ends);
