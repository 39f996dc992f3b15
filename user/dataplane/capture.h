/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Takes copies of packets from a running program (include/capture_maps.h). It needs no daemon. */
#pragma once

#include "capture_maps.h"
#include "dataplane/program.h"

struct capture_filter {
	const char *service; /* null for any */
	struct hb_addr client; /* with family 0, any */
	uint32_t client_bits;
	bool drops_only;
	uint32_t rate; /* packets a second */
};

struct captured {
	const struct hb_captured *packet;
	size_t size; /* of the part of the frame that is there */
	const char *service; /* or "" */
	struct hb_backend_key backend; /* or one of family 0 */
};

typedef void (*capture_taker)(void *context, const struct captured *captured);

struct capture_session;

/* One at a time can be open on a balancer. */
struct capture_session *capture_open(uint32_t program, const struct capture_filter *filter,
				     capture_taker take, void *context, struct error *err);
/* Waits a moment for packets. Unless this is called again within two seconds, copying stops. */
int capture_poll(struct capture_session *session, struct error *err);
/* Whether copying has ever stopped for that reason. */
bool capture_has_lapsed(const struct capture_session *session);
/* Whether it would see the packets of the program with that id. */
bool capture_is_on(const struct capture_session *session, uint32_t program);
/* Returns how many packets matched but were left out. */
uint64_t capture_close(struct capture_session *session);
