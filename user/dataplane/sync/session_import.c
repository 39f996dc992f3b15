// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/sync/session_import.h"

#include <string.h>

#include "dataplane/nat/sessions.h"

#define IMPORT_TRIES 4
/* Two connections on the same ports are this near to each other one time in 64. */
#define SEQ_SAME_CONNECTION (1U << 25)

struct import {
	const struct program *program;
	struct hb_session session;
	struct provenance from;
	uint32_t now;
	enum import_result result;
};

static int32_t import_lead(const struct import *import, const struct hb_session *here)
{
	return hb_session_age(here->word, import->session.word >> 32) -
	       (import->from.first_hand ? 0 : HB_NAT_SECOND);
}

/* Whoever has seen the later packet carries the flow. */
static bool import_is_newer(const struct import *import, const struct hb_session *here)
{
	return import_lead(import, here) > 0;
}

static bool sessions_share_connection(const struct hb_session *a, const struct hb_session *b)
{
	return !(a->word & HB_SESSION_UDP) && a->word & b->word & HB_SESSION_ESTABLISHED &&
	       a->client_seq - b->client_seq + SEQ_SAME_CONNECTION < 2 * SEQ_SAME_CONNECTION;
}

/*
 * For a session with the same translation. Its requests and its replies may go by two balancers,
 * each of which then sees only a part of how it opens and ends.
 */
static bool import_merge(const struct import *import, const struct found_session *found)
{
	const struct hb_session *here = &found->copy;
	const struct hb_session *theirs = &import->session;
	const bool foreign = here->word & HB_SESSION_FOREIGN;
	const bool wins = import_is_newer(import, here) ||
			  (foreign && tags_share_origin(session_tag(here), import->from.sender));
	__u64 lasting = 0;
	__u64 word;

	if (here->word & HB_SESSION_UDP)
		lasting = HB_SESSION_ANSWERED | HB_SESSION_ESTABLISHED;
	else if (sessions_share_connection(here, theirs))
		lasting = HB_SESSION_FINS | HB_SESSION_TIME_WAIT;
	word = (wins ? theirs : here)->word | ((theirs->word | here->word) & lasting);
	/* The peer has yet to hear of what only this balancer has seen. */
	if (!foreign && word != theirs->word)
		word &= ~(__u64)HB_SESSION_FOREIGN;
	if (!__sync_bool_compare_and_swap(&found->slot->word, here->word, word))
		return false;
	/* Only replies bring it up to date, and a client's reset must fit it. */
	if (sessions_share_connection(here, theirs)
		    ? (int32_t)(theirs->client_seq - here->client_seq) > 0
		    : wins)
		found->slot->client_seq = theirs->client_seq;
	if (!wins)
		return true;
	/* A packet that reads these meanwhile finds what was right a moment ago, or is now. */
	found->slot->proxy_size = theirs->proxy_size;
	found->slot->proxy_passed = theirs->proxy_passed;
	if (!source_is_only_ours(import->program, here->source)) {
		found->slot->traits = theirs->traits;
		memcpy(found->slot->macs, theirs->macs, sizeof(theirs->macs));
		found->slot->ifindex = theirs->ifindex;
		found->slot->tags = theirs->tags;
	}
	if (word & HB_SESSION_FOREIGN)
		found->slot->awaited_seq = theirs->awaited_seq;
	session_clear_stamp(import->program, found);
	return true;
}

static bool session_is_over(const struct import *import, __u64 word)
{
	return hb_session_is_closed(word) || hb_session_may_give_way(word, import->now, true) ||
	       hb_session_expired(word,
				  &import->program->globals->backends[hb_session_backend(word)],
				  import->now);
}

/*
 * For the same flow with another translation. One stray datagram makes that, and a session in use
 * may be a whole stamp behind. In TCP it takes a new connection.
 */
static bool import_replaces(const struct import *import, const struct hb_session *here)
{
	const struct hb_backend *backend =
		&import->program->globals->backends[hb_session_backend(here->word)];
	const uint32_t shift = hb_stamp_shift(backend->idle[here->word & HB_SESSION_UDP]);

	if (!(here->word & HB_SESSION_UDP) || here->word & HB_SESSION_FOREIGN ||
	    session_is_over(import, here->word))
		return import_is_newer(import, here);
	return import_lead(import, here) > (1 << shift << HB_NAT_TIME_SHIFT) + HB_NAT_SECOND;
}

/* Another client's flow that this balancer carries never gives up its ports to a peer's. */
static bool import_takes_ports(const struct import *import, const struct hb_session *here)
{
	if (session_is_over(import, here->word) != session_is_over(import, import->session.word))
		return session_is_over(import, here->word);
	return import_is_newer(import, here) &&
	       (here->word & HB_SESSION_FOREIGN || session_is_over(import, here->word));
}

/* False if a packet has got in the way. */
static bool import_try(struct import *import)
{
	const struct program *program = import->program;
	const struct found_session same = session_find_like(program, &import->session, false);
	const struct found_session rival = session_find_like(program, &import->session, true);
	const bool open = !session_is_over(import, import->session.word);

	if (same.slot && same.slot == rival.slot)
		return import_merge(import, &same);
	if (!import->from.may_create || (same.slot && !import_replaces(import, &same.copy)))
		return true;
	if (rival.slot && !import_takes_ports(import, &rival.copy))
		return true;
	if ((same.slot && !session_end(program, same.table, same.slot, &same.copy)) ||
	    (rival.slot && !session_end(program, rival.table, rival.slot, &rival.copy)))
		return false;
	if (session_add(program, &import->session, true) || !open)
		return true;
	if (!session_make_room(program, &import->session, import->now) ||
	    !session_add(program, &import->session, true))
		import->result = IMPORT_NO_ROOM;
	return true;
}

enum import_result session_import(const struct program *program, struct hb_session session,
				  struct provenance from, uint32_t now)
{
	const struct hb_backend *backend =
		&program->globals->backends[hb_session_backend(session.word)];
	struct import import = { program, session, from, now, IMPORT_DONE };

	if (hb_session_expired(session.word, backend, now))
		return IMPORT_DONE;
	/* That flag would give the tag a meaning as a sequence number. */
	import.session.word = (session.word | HB_SESSION_FOREIGN) & ~(__u64)HB_SESSION_SYN_AGAIN;
	import.session.awaited_seq = from.tag;
	for (int try = 0; try < IMPORT_TRIES && !import_try(&import);)
		try++;
	return import.result;
}

void session_reclaim(const struct program *program, const struct hb_session *session,
		     uint16_t sender)
{
	const struct found_session same = session_find_like(program, session, false);

	if (same.slot && same.copy.word & HB_SESSION_FOREIGN &&
	    tags_share_origin(session_tag(&same.copy), sender))
		__sync_bool_compare_and_swap(&same.slot->word, same.copy.word,
					     same.copy.word & ~(__u64)HB_SESSION_FOREIGN);
}
