/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Where a peer's flow or session comes from, and what became of it here. */
#pragma once

#include <stdint.h>

#include "globals.h"

/* A tag is an index into the origins, above a generation. It fits 16 bits. */
static inline uint16_t origin_tag(uint32_t origin, uint32_t generation)
{
	return origin * HB_GENERATIONS + generation % HB_GENERATIONS;
}

static inline const struct hb_origin *tag_origin(const struct hb_globals *globals, uint16_t tag)
{
	return &globals->origins[tag / HB_GENERATIONS];
}

static inline bool tags_share_origin(uint16_t a, uint16_t b)
{
	return a / HB_GENERATIONS == b / HB_GENERATIONS;
}

/* Whether its origin has since listed all its flows, and not this one. */
static inline bool tag_is_disowned(const struct hb_globals *globals, uint16_t tag)
{
	const struct hb_origin *origin = tag_origin(globals, tag);

	return origin->complete && (tag ^ origin->generation) % HB_GENERATIONS;
}

struct provenance {
	uint16_t tag;
	uint16_t sender; /* a tag of the peer that has told of it */
	bool first_hand; /* it comes from the origin itself */
	bool may_create; /* or else the origin would have told of it, if it still had it */
};

/* Flags. */
enum import_result {
	IMPORT_DONE, /* or what was here is newer */
	IMPORT_EXCEPTION = 1, /* the table may disagree, and there is no mark for that yet */
	IMPORT_NO_ROOM = 2, /* for this one, or for another that has given way */
};
