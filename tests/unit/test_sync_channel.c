// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The channel between peers: what gets through, and that nothing else does. */
#include "sync/channel.h"
#include "unit.h"

#define SECRET "a record that nobody else may read"

static const struct sync_key key = { { 1 } };
static const struct sync_key other_key = { { 2 } };
static struct message_room room;

struct end {
	struct channel channel;
	struct evbuffer *out;
	struct message message;
	struct error err;
};

static void end_begin(struct end *end, const struct sync_key *its_key, bool dials)
{
	end->out = evbuffer_new();
	channel_begin(&end->channel, its_key, dials, end->out);
}

static enum channel_event end_read(struct end *end, struct evbuffer *in)
{
	return channel_read(&end->channel, in, &room, &end->message, &end->err);
}

/* The second is the one that is dialled. */
static void ends_greet(struct end ends[2], const struct sync_key *second_key)
{
	end_begin(&ends[0], &key, true);
	end_begin(&ends[1], second_key, false);
	assert_int_equal(end_read(&ends[0], ends[1].out), CHANNEL_GREETED);
	assert_int_equal(end_read(&ends[1], ends[0].out), CHANNEL_GREETED);
}

static void ends_free(struct end ends[2])
{
	evbuffer_free(ends[0].out);
	evbuffer_free(ends[1].out);
}

static void end_say(struct end *end)
{
	channel_write(&end->channel, end->out,
		      (struct message){ MESSAGE_FLOWS, SECRET, sizeof(SECRET) });
}

static struct evbuffer *buffer_copy(struct evbuffer *from)
{
	struct evbuffer *copy = evbuffer_new();

	evbuffer_add(copy, evbuffer_pullup(from, -1), evbuffer_get_length(from));
	return copy;
}

TEST(records_arrive_whole_however_the_stream_is_cut)
{
	struct evbuffer *arrived = evbuffer_new();
	struct records sent = { 0 };
	uint64_t seed = 1;
	struct end ends[2];
	size_t count = 0;

	for (int i = 0; i < 10000; i++)
		array_push(&sent.sessions)->origin = random_next(&seed);
	ends_greet(ends, &key);
	channel_write_records(&ends[1].channel, ends[1].out, &sent);
	while (evbuffer_remove_buffer(ends[1].out, arrived, 1 + random_below(&seed, 3000))) {
		while (end_read(&ends[0], arrived) == CHANNEL_MESSAGE) {
			const struct message *message = &ends[0].message;

			assert_int_equal(message->type, MESSAGE_SESSIONS);
			assert_int_equal(message->size % sizeof(struct wire_session), 0);
			assert_memory_equal(message->records, &sent.sessions.items[count],
					    message->size);
			count += message->size / sizeof(struct wire_session);
		}
	}
	assert_int_equal(count, sent.sessions.count);
	records_free(&sent);
	evbuffer_free(arrived);
	ends_free(ends);
}

TEST(a_message_cannot_be_read_on_the_way_and_no_bit_of_it_changed)
{
	struct end ends[2];

	ends_greet(ends, &key);
	end_say(&ends[1]);
	assert_int_equal(evbuffer_search(ends[1].out, SECRET, 8, NULL).pos, -1);
	for (size_t bit = 0; bit < 8 * evbuffer_get_length(ends[1].out); bit++) {
		struct evbuffer *altered = buffer_copy(ends[1].out);
		struct end reader = ends[0];

		evbuffer_pullup(altered, -1)[bit / 8] ^= 1 << bit % 8;
		assert_true(end_read(&reader, altered) <= CHANNEL_WAITS);
		evbuffer_free(altered);
	}
	assert_int_equal(end_read(&ends[0], ends[1].out), CHANNEL_MESSAGE);
	assert_string_equal(ends[0].message.records, SECRET);
	ends_free(ends);
}

TEST(a_message_fits_only_once_in_one_direction_of_one_connection)
{
	struct evbuffer *copies[3];
	struct end later[2];
	struct end ends[2];

	ends_greet(ends, &key);
	ends_greet(later, &key);
	end_say(&ends[1]);
	for (size_t i = 0; i < ARRAY_SIZE(copies); i++)
		copies[i] = buffer_copy(ends[1].out);
	assert_int_equal(end_read(&ends[0], ends[1].out), CHANNEL_MESSAGE);
	assert_int_equal(end_read(&ends[0], copies[0]), CHANNEL_FAILED);
	assert_int_equal(end_read(&ends[1], copies[1]), CHANNEL_FAILED);
	assert_int_equal(end_read(&later[0], copies[2]), CHANNEL_FAILED);
	for (size_t i = 0; i < ARRAY_SIZE(copies); i++)
		evbuffer_free(copies[i]);
	ends_free(ends);
	ends_free(later);
}

TEST(another_key_or_version_is_named)
{
	struct end ends[2];

	ends_greet(ends, &other_key);
	end_say(&ends[1]);
	assert_int_equal(end_read(&ends[0], ends[1].out), CHANNEL_FAILED);
	assert_contains(ends[0].err.text, "another key");
	assert_false(channel_is_proven(&ends[0].channel));
	ends_free(ends);
	end_begin(&ends[0], &key, true);
	end_begin(&ends[1], &key, false);
	evbuffer_pullup(ends[1].out, -1)[offsetof(struct hello, version)] = 2;
	assert_int_equal(end_read(&ends[0], ends[1].out), CHANNEL_FAILED);
	assert_contains(ends[0].err.text, "version 2");
	ends_free(ends);
}

/* Balancers of different releases must come to the same. */
TEST(a_key_always_gives_the_same_flow_secret)
{
	const struct hb_key secret = sync_key_flow_secret(&key);

	assert_int_equal(sync_digest(&secret, sizeof(secret)), 0xdcd0ce5fba04b4ad);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(records_arrive_whole_however_the_stream_is_cut),
		cmocka_unit_test(a_message_cannot_be_read_on_the_way_and_no_bit_of_it_changed),
		cmocka_unit_test(a_message_fits_only_once_in_one_direction_of_one_connection),
		cmocka_unit_test(another_key_or_version_is_named),
		cmocka_unit_test(a_key_always_gives_the_same_flow_secret),
	};

	return sodium_init() < 0 ? 1 : cmocka_run_group_tests(tests, NULL, NULL);
}
