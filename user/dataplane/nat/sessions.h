/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Single NAT sessions, from user space. Packets may change them at any time. */
#pragma once

#include <linux/if_ether.h>

#include "dataplane/program.h"

/* False if the slot has no session. */
bool session_read(const struct hb_session *slot, struct hb_session *copy);
/* The session of those requests. False if there is none. */
bool session_find(const struct program *program, const struct hb_tuple *request,
		  struct hb_session *copy);

struct found_session {
	struct hb_session *slot; /* null if there is none */
	const struct session_table *table;
	struct hb_session copy;
};

/* The session that has the same requests as that one, or the same replies. */
struct found_session session_find_like(const struct program *program, const struct hb_session *like,
				       bool by_replies);
/* Begins to fetch what that and session_add() will read. */
void session_prefetch(const struct program *program, const struct hb_session *session);
/* To the new table; if `listed`, with an entry for its requests. Gives its slot, or null. */
struct hb_session *session_add(const struct program *program, const struct hb_session *session,
			       bool listed);
/* Ends the oldest session within its reach that would give way to it. False if there is none. */
bool session_make_room(const struct program *program, const struct hb_session *session,
		       uint32_t now);
/* Has its next request look at the session. */
void session_clear_stamp(const struct program *program, const struct found_session *found);

/* These two take a copy from session_read(), and fail if a packet has changed the session since. */
bool session_end(const struct program *program, const struct session_table *table,
		 struct hb_session *slot, const struct hb_session *copy);
/* From the old table to the new. It also fails if that has no room where the session belongs. */
bool session_move(const struct program *program, struct hb_session *slot,
		  const struct hb_session *copy);

/*
 * For a program that is to replace one with an old table, but has no place for that. The first
 * copies its sessions, and is false if some have no room. The second, once packets have left the
 * other program, tells the copies of the closes that they have missed.
 */
bool sessions_adopt(const struct program *program, const struct session_table *from);
void sessions_catch_up(const struct program *program, const struct session_table *from);

#define MAC_CHANGE_ANY UINT32_MAX

/*
 * For clients of one family: replies that go to the MAC address `from` are to go to `to`. The tags
 * may be MAC_CHANGE_ANY, and then the device too. A session takes the change that fits most
 * closely.
 */
struct mac_change {
	uint32_t ifindex;
	uint32_t tags;
	bool ipv6;
	uint8_t from[ETH_ALEN];
	uint8_t to[ETH_ALEN];
};

struct mac_changes {
	struct mac_change *items; /* sorted */
	size_t count;
};

/* It does nothing if those sessions have a change already. */
void mac_changes_add(struct mac_changes *changes, const struct mac_change *change);
/* All in one scan, so that routers may exchange their addresses. */
void sessions_redirect(const struct program *program, const struct mac_changes *changes);
