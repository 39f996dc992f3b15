/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Puts a peer's NAT session into the table, unless this balancer knows better. */
#pragma once

#include "dataplane/program.h"
#include "dataplane/sync/provenance.h"

/* `session` is in this balancer's terms. `now` is by the sessions' clock. */
enum import_result session_import(const struct program *program, struct hb_session session,
				  struct provenance from, uint32_t now);
/* As flow_reclaim(). */
void session_reclaim(const struct program *program, const struct hb_session *session,
		     uint16_t sender);

static inline uint16_t session_tag(const struct hb_session *foreign)
{
	return foreign->awaited_seq;
}

/* As behind ECMP. Replies then come here whoever has the requests, and by whichever router. */
static inline bool source_is_only_ours(const struct program *program, uint8_t id)
{
	const struct hb_nat_source *source = &program->globals->nat.sources[id];

	return source->port_count && !source->ports_skipped;
}
