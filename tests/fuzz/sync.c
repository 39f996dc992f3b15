// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * What peers send: first as bytes from anybody, and then as messages from one who has the key. Each
 * of those is a byte for its type, a byte for its size in fours, and its records.
 */
#include <sys/param.h>

#include "fuzz.h"
#include "sync/channel.h"
#include "policy/rate.h"
#include "sync/intake.h"
#include "sync/policies.h"
#include "sync/scan.h"
#include "util/shared.h"

#define BUCKETS 4
#define SLOTS 8
#define NOW 100000
#define SIZE_UNIT 4

/* A balancer in plain memory, with tables so small that they fill. */
static struct hb_service_record services[HB_SERVICE_IDS] = {
	[1] = { .name = "direct" }, [2] = { .name = "nat" }
};
static struct hb_globals globals;
static struct {
	struct hb_flow_set sets[BUCKETS / 2];
	struct hb_note_set notes[BUCKETS / 2];
	struct hb_session sessions[SLOTS + HB_SESSION_REACH - 1];
	struct hb_request requests[HB_LINE_REQUESTS * HB_REQUEST_REACH * HB_REQUEST_STRIDE_MAX];
	struct hb_affinity_set affinities[2];
} tables;
static struct hb_rate_set rates[HB_RATE_SETS];
static struct program program = {
	.config = { .secret = { { 3, 5, 7, 11, 13, 17, 19, 23, 29, 31 } },
		    .policy_sizes = { 1, 1 },
		    .incarnation = 1 },
	.services = services,
	.globals = &globals,
	.flows = { tables.sets, BUCKETS, tables.notes },
	.sessions = { tables.sessions, tables.requests, { SLOTS, 1, .reach = HB_SESSION_REACH } },
	.policy_tables = { &tables.affinities[0], &tables.affinities[1], rates },
};
static struct catalog catalog;
static struct origins origins;
static struct peer_status status;
static struct intake intake = { &origins, .status = &status };
static struct message_room room;

/* Backends 1 and 2 are of the first service, and 3 and 4 of the second. The peer has the same. */
static void balancer_begin(const struct turn *turn)
{
	const struct wire_intro intro = { 2, .flow_secret = turn_flow_secret(turn) };
	struct error err;

	for (uint32_t id = 1; id <= 4; id++) {
		globals.backends[id] =
			(struct hb_backend){ (id + 1) / 2 << HB_BACKEND_SERVICE_SHIFT |
						     HB_BACKEND_KEEPS_UDP,
					     { 2700, 30 } };
		globals.backend_info[id] = (struct hb_backend_info){
			{ .address = { { id }, id % 2 ? HB_IPV4 : HB_IPV6 } }, .nat = id > 2
		};
		globals.terms[id] = (struct hb_terms){ .silence = { 600, 120 } };
	}
	if (!catalog.renamings)
		catalog_refresh(&catalog, &program, (uint32_t[HB_SERVICE_IDS]){ 0 });
	memset(&tables, 0, sizeof(tables));
	memset(globals.origins, 0, sizeof(globals.origins));
	memset(globals.nat.sources, 0, sizeof(globals.nat.sources));
	intake.introduced = false;
	assert(!intake_take(&intake, turn,
			    &(struct message){ MESSAGE_INTRO, &intro, sizeof(intro) }, &err));
	array_for_each(service, &catalog.news.services)
		assert(peer_names_add_service(&intake.names, service));
	array_for_each(backend, &catalog.news.backends)
		assert(peer_names_add_backend(&intake.names, backend));
}

/* Whether a record says that this balancer has been the last to carry its flow. */
static bool message_hands_back(const struct message *message)
{
	const struct wire_flow *flows = message->records;
	const struct wire_session *sessions = message->records;
	bool found = false;

	for (size_t i = 0; message->type == MESSAGE_FLOWS && i < message->size / sizeof(*flows);
	     i++)
		found |= flows[i].origin == program.config.incarnation;
	for (size_t i = 0;
	     message->type == MESSAGE_SESSIONS && i < message->size / sizeof(*sessions); i++)
		found |= sessions[i].origin == program.config.incarnation;
	return found;
}

/* Each entry and session names a backend of its kind, and is a peer's unless handed back. */
static void balancer_check(const struct turn *turn, bool handed_back)
{
	struct records records = { 0 };
	struct dump dump = { 0 };

	for (size_t i = 0; i < BUCKETS * HB_BUCKET_ENTRIES; i++) {
		const __u64 entry = tables.sets[i / HB_SET_ENTRIES].entries[i % HB_SET_ENTRIES];

		assert(!entry || hb_flow_backend(entry) == 1 || hb_flow_backend(entry) == 2);
	}
	for (size_t i = 0; i < ARRAY_SIZE(tables.sessions); i++) {
		const __u64 word = tables.sessions[i].word;

		assert(!word ||
		       ((word & HB_SESSION_FOREIGN || handed_back) && !(word & HB_SESSION_BUSY) &&
			(hb_session_backend(word) == 3 || hb_session_backend(word) == 4)));
	}
	while (!scan_dump(&dump, turn, &records))
		;
	array_for_each(flow, &records.flows)
		assert(flow->origin != program.config.incarnation || handed_back);
	array_for_each(affinity, &records.affinities)
		assert(wire_affinity_is_valid(affinity) && affinity->backend <= 4);
	records_free(&records);
}

static void take_messages(const uint8_t *data, size_t size)
{
	static const struct sync_ways ways;
	static const struct blocks none;
	struct block_array heard = { 0 };
	const struct turn turn = { &program, &catalog, &ways, NOW, NOW << HB_NAT_TIME_SHIFT,
				   &none,    &heard };
	bool names_came = false;
	bool handed_back = false;
	struct error err;

	balancer_begin(&turn);
	for (size_t at = 0; at + 2 <= size;) {
		const struct message message = {
			data[at], room.bytes, MIN((size_t)data[at + 1] * SIZE_UNIT, size - at - 2)
		};

		memcpy(room.bytes, data + at + 2, message.size);
		at += 2 + message.size;
		names_came |= message.type == MESSAGE_SERVICES ||
			      message.type == MESSAGE_BACKENDS || message.type == MESSAGE_COUNTS;
		handed_back |= message_hands_back(&message);
		/* So that an introduction is not refused merely for being the second. */
		intake.introduced = message.type != MESSAGE_INTRO;
		if (intake_take(&intake, &turn, &message, &err))
			break;
	}
	balancer_check(&turn, handed_back);
	shared_release(blocks_merge(&none, &heard, clock_steady_ms()));
	free(heard.items);
	if (!names_came)
		return;
	json_decref(peer_names_review(&intake.names, &catalog).differing);
	memset(&intake.names, 0, sizeof(intake.names));
}

static void take_bytes(const uint8_t *data, size_t size)
{
	static const struct sync_key key;
	static struct channel fresh;
	struct evbuffer *in = evbuffer_new();
	enum channel_event event;
	struct channel channel;
	struct message message;
	struct error err;

	if (!fresh.key)
		channel_begin(&fresh, &key, false, in);
	evbuffer_drain(in, sizeof(fresh.hello));
	channel = fresh;
	evbuffer_add(in, data, size);
	while ((event = channel_read(&channel, in, &room, &message, &err)) == CHANNEL_GREETED)
		;
	assert(event != CHANNEL_MESSAGE);
	evbuffer_free(in);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	take_bytes(data, size);
	take_messages(data, size);
	return 0;
}
