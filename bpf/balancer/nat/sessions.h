/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* `hb_sessions` (include/nat.h): finding, changing and ending a session. */
#pragma once

#include "balancer/nat/flow.h"
#include "balancer/nat/requests.h"

/* Only the other direction, or the sweep, can get in between. */
#define SESSION_CHANGE_TRIES 4

static __always_inline struct hb_session *session_at(__u32 place)
{
	return place & PLACE_OLD ? array_at(&hb_old_sessions, (place & ~PLACE_OLD) - 1)
				 : array_at(&hb_sessions, place - 1);
}

/* The first place where a session with such replies may be. */
static __always_inline __u32 session_home(const struct nat_flow *reply, __u32 slots)
{
	const struct hb_tuple tuple = nat_flow_tuple(reply);

	return hb_hash_reduce(hb_hash_tuple(&config.secret, &tuple), slots) + 1;
}

static __always_inline struct hb_tuple session_reply(const struct hb_session *session, __u64 word)
{
	return hb_session_reply(session, word, &globals.nat,
				backend_address(hb_session_backend(word))->word);
}

__noinline int session_search(const struct nat_flow *reply, __u32 home)
{
	const __u32 reach = home & PLACE_OLD ? config.old_nat.reach : config.nat.reach;

	if (!reply || !nat_is_on())
		return 0;
#pragma nounroll
	for (__u32 step = 0; step < reach; step++) {
		const struct hb_session *session = session_at(home + step);
		__u64 word = session ? READ_ONCE(session->word) : 0;

		if (hb_session_backend(word) &&
		    session->inner_ports == hb_ports_swap(reply->ports) &&
		    nat_flow_is(reply, session_reply(session, word)))
			return home + step;
	}
	return 0;
}

/* The place of the session that has such replies, or 0. The order is that of request_find(). */
__noinline int session_find_reply(struct nat_flow *reply)
{
	__u32 place = 0;

	if (!reply || !nat_is_on())
		return 0;
	if (config.old_nat.slots)
		place = session_search(reply,
				       session_home(reply, config.old_nat.slots) | PLACE_OLD);
	return place ?: session_search(reply, session_home(reply, config.nat.slots));
}

/* Removes the entry by which requests find the session. Its replies still get through. */
__noinline int session_detach(const struct hb_session *session, __u64 word)
{
	struct hb_tuple request;
	__u64 hash;

	if (!session || !nat_is_on())
		return 0;
	request = hb_session_request(session, word);
	hash = hb_request_hash(&config.secret, &request);
	request_remove(request_find(hash, hb_request_pack(session, 0), HB_REQUEST_SESSION), hash);
	return 0;
}

/* Sets and clears bits of the word, unless the slot no longer has the session of that copy. */
__noinline int session_change(__u32 place, struct hb_session *copy, __u64 set, __u64 clear)
{
	struct hb_session *session = session_at(place);

	if (!session || !copy || !nat_is_on())
		return false;
#pragma nounroll
	for (int try = 0; try < SESSION_CHANGE_TRIES; try++) {
		__u64 word = READ_ONCE(session->word);

		if (!hb_session_backend(word) || session->inner_ports != copy->inner_ports ||
		    session->ports != copy->ports)
			return false;
		copy->word = (word & ~clear) | set;
		if (copy->word == word ||
		    __sync_bool_compare_and_swap(&session->word, word, copy->word))
			return true;
	}
	return false;
}

static __always_inline void session_end(__u32 place, struct hb_session *copy)
{
	session_detach(copy, copy->word);
	session_change(place, copy, 0, ~0ULL);
}
