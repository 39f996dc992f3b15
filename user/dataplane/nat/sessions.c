// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/nat/sessions.h"

#include <netinet/in.h>
#include <string.h>

#include "util/addr.h"

#define REQUESTS_IN_REACH (HB_REQUEST_REACH * HB_LINE_REQUESTS)

bool session_read(const struct hb_session *slot, struct hb_session *copy)
{
	do {
		uint64_t word = __atomic_load_n(&slot->word, __ATOMIC_ACQUIRE);

		if (!hb_session_backend(word))
			return false;
		*copy = *slot;
		copy->word = word;
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
	} while (copy->word != __atomic_load_n(&slot->word, __ATOMIC_RELAXED));
	return true;
}

static uint64_t session_hash(const struct program *program, const struct hb_session *session)
{
	const struct hb_tuple request = hb_session_request(session, session->word);

	return hb_request_hash(&program->config.secret, &request);
}

/* The first slot where the session may be. */
static struct hb_session *session_home(const struct program *program,
				       const struct session_table *table,
				       const struct hb_session *session)
{
	const struct hb_backend_info *backend =
		&program->globals->backend_info[hb_session_backend(session->word)];
	const struct hb_tuple reply = hb_session_reply(
		session, session->word, &program->globals->nat, backend->key.address.word);

	return &table->sessions[hb_hash_reduce(hb_hash_tuple(&program->config.secret, &reply),
					       table->size.slots)];
}

static struct hb_request *request_at(const struct session_table *table, uint64_t hash, int step)
{
	return &table->requests[hb_request_index(hash, hb_hash_reduce(hash, table->size.lines),
						 step)];
}

/* The entry with that hash whose value has those bits, or null. */
static struct hb_request *request_find(const struct session_table *table, uint64_t hash,
				       uint64_t value, uint64_t mask)
{
	for (int i = 0; table->requests && i < REQUESTS_IN_REACH; i++) {
		struct hb_request *request = request_at(table, hash, i);

		if (__atomic_load_n(&request->hash, __ATOMIC_ACQUIRE) == hash &&
		    !((request->value ^ value) & mask))
			return request;
	}
	return NULL;
}

static struct hb_request *request_of(const struct session_table *table, uint64_t hash,
				     const struct hb_session *session)
{
	return request_find(table, hash, hb_request_pack(session, 0), HB_REQUEST_SESSION);
}

static void request_remove(struct hb_request *request, uint64_t hash)
{
	if (request)
		__sync_bool_compare_and_swap(&request->hash, hash, 0);
}

/* Null if there is no room. It is found only once it has its hash. */
static struct hb_request *request_claim(const struct session_table *table, uint64_t hash)
{
	for (int i = 0; i < REQUESTS_IN_REACH; i++)
		if (__sync_bool_compare_and_swap(&request_at(table, hash, i)->hash, 0,
						 HB_REQUEST_BUSY))
			return request_at(table, hash, i);
	return NULL;
}

static struct hb_session *table_find(const struct program *program,
				     const struct session_table *table,
				     const struct hb_tuple *tuple, struct hb_session *copy)
{
	const uint64_t hash = hb_request_hash(&program->config.secret, tuple);
	const struct hb_request *request = request_find(table, hash, 0, 0);
	const uint64_t value = request ? request->value : 0;
	const bool ipv6 =
		program->globals->backend_info[hb_request_backend(value)].key.address.family ==
		HB_IPV6;
	struct hb_session wanted = {
		hb_session_pack(0, hb_request_backend(value),
				tuple->protocol == IPPROTO_UDP ? HB_SESSION_UDP : 0),
		value >> 32, hb_request_source(value), .traits = ipv6 ? HB_SESSION_BACKEND_IPV6 : 0
	};
	struct hb_session *home;

	if (!request)
		return NULL;
	memcpy(wanted.client, tuple->source, tuple->ipv6 ? sizeof(wanted.client) : sizeof(__be32));
	home = session_home(program, table, &wanted);
	for (struct hb_session *slot = home; slot < home + table->size.reach; slot++)
		if (session_read(slot, copy) && copy->inner_ports == wanted.inner_ports &&
		    session_hash(program, copy) == hash)
			return slot;
	return NULL;
}

static bool sessions_share_replies(const struct program *program, const struct hb_session *a,
				   const struct hb_session *b)
{
	const struct hb_backend_info *infos = program->globals->backend_info;
	const struct hb_nat *nat = &program->globals->nat;

	return a->inner_ports == b->inner_ports && !((a->word ^ b->word) & HB_SESSION_UDP) &&
	       addr_equal(&infos[hb_session_backend(a->word)].key.address,
			  &infos[hb_session_backend(b->word)].key.address) &&
	       !memcmp(hb_session_source(a, nat), hb_session_source(b, nat),
		       addr_size(&infos[hb_session_backend(a->word)].key.address));
}

static struct hb_session *table_find_replies(const struct program *program,
					     const struct session_table *table,
					     const struct hb_session *like, struct hb_session *copy)
{
	struct hb_session *home = table->sessions ? session_home(program, table, like) : NULL;

	for (struct hb_session *slot = home; home && slot < home + table->size.reach; slot++)
		if (slot->inner_ports == like->inner_ports && session_read(slot, copy) &&
		    sessions_share_replies(program, like, copy))
			return slot;
	return NULL;
}

struct found_session session_find_like(const struct program *program, const struct hb_session *like,
				       bool by_replies)
{
	const struct session_table *const tables[] = { &program->old_sessions, &program->sessions };
	const struct hb_tuple request = hb_session_request(like, like->word);
	struct found_session found = { .slot = NULL };

	for (size_t i = 0; i < ARRAY_SIZE(tables) && !found.slot; i++) {
		found.table = tables[i];
		found.slot = by_replies ? table_find_replies(program, tables[i], like, &found.copy)
					: table_find(program, tables[i], &request, &found.copy);
	}
	return found;
}

void session_clear_stamp(const struct program *program, const struct found_session *found)
{
	struct hb_request *request =
		request_of(found->table, session_hash(program, &found->copy), &found->copy);
	const __u64 value = request ? request->value : 0;

	if (value & HB_REQUEST_STAMP)
		__sync_bool_compare_and_swap(&request->value, value,
					     value & ~(__u64)HB_REQUEST_STAMP);
}

void session_prefetch(const struct program *program, const struct hb_session *session)
{
	const struct hb_session *home = session_home(program, &program->sessions, session);

	__builtin_prefetch(request_at(&program->sessions, session_hash(program, session), 0));
	__builtin_prefetch(home);
	__builtin_prefetch(home + 1);
}

bool session_find(const struct program *program, const struct hb_tuple *request,
		  struct hb_session *copy)
{
	return table_find(program, &program->old_sessions, request, copy) ||
	       table_find(program, &program->sessions, request, copy);
}

/* The entry goes first, so that none is left that leads nowhere if the daemon is killed. */
bool session_end(const struct program *program, const struct session_table *table,
		 struct hb_session *slot, const struct hb_session *copy)
{
	const uint64_t hash = session_hash(program, copy);
	struct hb_request *request = request_of(table, hash, copy);

	if (__atomic_load_n(&slot->word, __ATOMIC_RELAXED) != copy->word)
		return false;
	request_remove(request, hash);
	return __sync_bool_compare_and_swap(&slot->word, copy->word, 0);
}

bool session_make_room(const struct program *program, const struct hb_session *session,
		       uint32_t now)
{
	const struct session_table *table = &program->sessions;
	struct hb_session *home = session_home(program, table, session);
	struct found_session oldest = { .slot = NULL };
	struct hb_session copy;

	for (struct hb_session *slot = home; slot < home + table->size.reach; slot++)
		if (session_read(slot, &copy) &&
		    hb_session_may_give_way(copy.word, now, session->word & HB_SESSION_UDP) &&
		    (!oldest.slot || hb_session_age(copy.word, oldest.copy.word >> 32) > 0))
			oldest = (struct found_session){ slot, table, copy };
	return oldest.slot && session_end(program, table, oldest.slot, &oldest.copy);
}

/* The slot of the new table that has a copy of the session, or null. */
static struct hb_session *session_find_copy(const struct program *program,
					    const struct hb_session *session,
					    struct hb_session *copy)
{
	struct hb_session *home = session_home(program, &program->sessions, session);

	for (struct hb_session *slot = home; slot < home + program->sessions.size.reach; slot++)
		if (slot->inner_ports == session->inner_ports && session_read(slot, copy) &&
		    session_hash(program, copy) == session_hash(program, session) &&
		    session_home(program, &program->sessions, copy) == home)
			return slot;
	return NULL;
}

static struct hb_session *slot_claim(const struct program *program,
				     const struct hb_session *session)
{
	struct hb_session *home = session_home(program, &program->sessions, session);

	for (struct hb_session *slot = home; slot < home + program->sessions.size.reach; slot++)
		if (__sync_bool_compare_and_swap(&slot->word, 0, HB_SESSION_BUSY))
			return slot;
	return NULL;
}

struct hb_session *session_add(const struct program *program, const struct hb_session *session,
			       bool listed)
{
	const uint64_t hash = session_hash(program, session);
	struct hb_request *request = listed ? request_claim(&program->sessions, hash) : NULL;
	struct hb_session *slot = request || !listed ? slot_claim(program, session) : NULL;

	if (slot) {
		memcpy(&slot->word + 1, &session->word + 1, sizeof(*slot) - sizeof(slot->word));
		__atomic_store_n(&slot->word, session->word, __ATOMIC_RELEASE);
	}
	if (request) {
		request->value = hb_request_pack(session, hb_session_backend(session->word));
		__atomic_store_n(&request->hash, slot ? hash : 0, __ATOMIC_RELEASE);
	}
	return slot;
}

/* With an entry, if it has one in the table that it is from. */
static struct hb_session *session_copy(const struct program *program,
				       const struct session_table *from,
				       const struct hb_session *session)
{
	return session_add(program, session,
			   request_of(from, session_hash(program, session), session));
}

static void session_end_copy(const struct program *program, const struct hb_session *session)
{
	struct hb_session copy;
	struct hb_session *slot;

	while ((slot = session_find_copy(program, session, &copy)))
		session_end(program, &program->sessions, slot, &copy);
}

/* Packets look in the old table first, so they see the copy only once the original is gone. */
bool session_move(const struct program *program, struct hb_session *slot,
		  const struct hb_session *copy)
{
	const uint64_t hash = session_hash(program, copy);

	/* A daemon that was killed here has left one. */
	session_end_copy(program, copy);
	if (!session_copy(program, &program->old_sessions, copy))
		return false;
	if (!__sync_bool_compare_and_swap(&slot->word, copy->word, 0)) {
		session_end_copy(program, copy);
		return false;
	}
	request_remove(request_of(&program->old_sessions, hash, copy), hash);
	return true;
}

bool sessions_adopt(const struct program *program, const struct session_table *from)
{
	struct hb_session session;

	for (uint32_t slot = 0; slot < session_table_slots(&from->size); slot++)
		if (session_read(&from->sessions[slot], &session) &&
		    !session_copy(program, from, &session))
			return false;
	return true;
}

void sessions_catch_up(const struct program *program, const struct session_table *from)
{
	const uint64_t endings = HB_SESSION_FINS | HB_SESSION_TIME_WAIT | HB_SESSION_RESET;
	struct hb_session session;
	struct hb_session copy;

	for (uint32_t slot = 0; slot < session_table_slots(&from->size); slot++) {
		struct hb_session *adopted =
			session_read(&from->sessions[slot], &session) && session.word & endings
				? session_find_copy(program, &session, &copy)
				: NULL;

		if (adopted)
			__sync_bool_compare_and_swap(&adopted->word, copy.word,
						     copy.word | (session.word & endings));
	}
}

static int mac_change_order(const void *left, const void *right)
{
	return memcmp(left, right, offsetof(struct mac_change, to));
}

void mac_changes_add(struct mac_changes *changes, const struct mac_change *change)
{
	if (!array_search(changes, change, mac_change_order))
		*array_insert(changes, change, mac_change_order) = *change;
}

static const struct mac_change *mac_changes_find(const struct mac_changes *changes,
						 const struct hb_session *session)
{
	struct mac_change key = { session->ifindex, session->tags,
				  .ipv6 = session->traits & HB_SESSION_CLIENT_IPV6 };
	const struct mac_change *change;

	memcpy(key.from, session->macs, ETH_ALEN);
	change = array_search(changes, &key, mac_change_order);
	key.tags = MAC_CHANGE_ANY;
	change = change ?: array_search(changes, &key, mac_change_order);
	key.ifindex = MAC_CHANGE_ANY;
	return change ?: array_search(changes, &key, mac_change_order);
}

static void table_redirect(const struct session_table *table, const struct mac_changes *changes)
{
	for (uint32_t slot = 0; slot < session_table_slots(&table->size); slot++) {
		struct hb_session *session = &table->sessions[slot];
		const struct mac_change *change =
			session->word ? mac_changes_find(changes, session) : NULL;

		if (change)
			memcpy(session->macs, change->to, ETH_ALEN);
	}
}

void sessions_redirect(const struct program *program, const struct mac_changes *changes)
{
	table_redirect(&program->old_sessions, changes);
	table_redirect(&program->sessions, changes);
}
