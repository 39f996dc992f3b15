// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "sync/feeds.h"

#include <errno.h>
#include <unistd.h>

#include "sync/link.h"
#include "sync/policies.h"
#include "sync/scan.h"
#include "util/clock.h"

/* From each peer: one that is being fed, and the last few that have yet to show the key. */
#define FEEDS_PER_PEER 4
#define ACCEPTS_PER_CALL 16
/* A dump pauses at the first. At the second the peer is too slow for the news, and is dropped. */
#define DUMP_BACKLOG (256 << 10)
#define BACKLOG_MAX (12 << 20)

struct feed {
	struct sync_link link;
	struct feeds *feeds;
	struct feed *siblings; /* all FEEDS_PER_PEER of that peer's */
	bool fed; /* it has been introduced, and gets the news */
	bool dumping;
	struct dump dump;
	struct wire_ping ping; /* the last one that has no pong yet, or 0 */
};

struct feeds {
	struct feeds_parts parts;
	struct event *listener; /* null while it cannot listen */
	struct event *dump_timer;
	struct error listen_error;
	struct hb_addr stranger;
	int64_t stranger_ms;
	struct news_scan scan;
	struct feed all[SYNC_MEMBERS_MAX * FEEDS_PER_PEER];
};

#define feeds_for_each(feed, feeds)                                                            \
	for (struct feed *feed = (feeds)->all; feed < (feeds)->all + ARRAY_SIZE((feeds)->all); \
	     feed++)

static void feed_close(struct feed *feed)
{
	link_close(&feed->link);
	feed->fed = feed->dumping = false;
}

static bool feeds_begin_turn(const struct feeds *feeds, struct turn *turn)
{
	return feeds->parts.turns->begin(feeds->parts.turns->context, turn);
}

static void feeds_end_turn(const struct feeds *feeds)
{
	feeds->parts.turns->end(feeds->parts.turns->context);
}

static void feeds_flush(struct feeds *feeds)
{
	feeds_for_each(feed, feeds) {
		if (feed->fed && link_backlog(&feed->link) > BACKLOG_MAX)
			feed_close(feed);
		if (feed->fed)
			link_send_records(&feed->link, feeds->parts.news);
	}
	records_free(feeds->parts.news);
}

static void feed_introduce(struct feed *feed, const struct turn *turn, struct records *records)
{
	const struct sync_group *group = feed->feeds->parts.group;
	struct wire_intro intro = { turn->program->config.incarnation, group->source_count,
				    turn_flow_secret(turn), .members = group->members };

	for (uint32_t i = 0; i < group->source_count; i++)
		intro.sources[i] = group->sources[i];
	link_send(&feed->link, (struct message){ MESSAGE_INTRO, &intro, sizeof(intro) });
	catalog_list(turn->catalog, records);
	export_blocks(turn->blocks, NULL, records);
	feed->fed = true;
}

/* One turn's worth. */
static void feed_dump(struct feed *feed)
{
	struct records records = { 0 };
	struct turn turn;

	if (!feeds_begin_turn(feed->feeds, &turn))
		return;
	if (!feed->fed)
		feed_introduce(feed, &turn, &records);
	feed->dumping = !scan_dump(&feed->dump, &turn, &records);
	feeds_end_turn(feed->feeds);
	feeds_flush(feed->feeds);
	if (feed->fed)
		link_send_records(&feed->link, &records);
	if (feed->fed && !feed->dumping)
		link_send(&feed->link, (struct message){ .type = MESSAGE_DUMPED });
	records_free(&records);
}

static void feed_resume(void *context)
{
	const struct feed *feed = context;

	if (feed->dumping)
		event_add(feed->feeds->dump_timer, &(struct timeval){ 0 });
}

static void on_dump_timer(UNUSED int fd, UNUSED short what, void *context)
{
	feeds_for_each(feed, (struct feeds *)context) {
		if (!feed->dumping || link_backlog(&feed->link) > DUMP_BACKLOG)
			continue;
		feed_dump(feed);
		feed_resume(feed);
	}
}

static int feed_take(void *context, const struct message *message, UNUSED struct error *err)
{
	struct feed *feed = context;

	/* So that the peer can tell a wrong key from any other failure. */
	if (!message) {
		link_send(&feed->link, (struct message){ MESSAGE_PONG, &(struct wire_ping){ 0 },
							 sizeof(struct wire_ping) });
		return 0;
	}
	if (message->type == MESSAGE_PING && message->size == sizeof(feed->ping))
		feed->ping = *(const struct wire_ping *)message->records;
	if (feed->fed || feed->dumping)
		return 0;
	for (struct feed *other = feed->siblings; other < feed->siblings + FEEDS_PER_PEER; other++)
		if (other->fed || other->dumping)
			feed_close(other);
	feed->dump = (struct dump){ 0 };
	feed->dumping = true;
	feed_resume(feed);
	return 0;
}

static void feed_ended(void *context, UNUSED bool refused, UNUSED const char *reason)
{
	feed_close(context);
}

/* A free place for that peer's connection; or else that of the oldest which has shown no key. */
static struct feed *feeds_make_room(struct feed *siblings)
{
	struct feed *oldest = NULL;

	for (struct feed *feed = siblings; feed < siblings + FEEDS_PER_PEER; feed++) {
		if (!feed->link.stream)
			return feed;
		if (!channel_is_proven(&feed->link.channel) &&
		    (!oldest || feed->link.heard_ms < oldest->link.heard_ms))
			oldest = feed;
	}
	feed_close(oldest ?: siblings);
	return oldest ?: siblings;
}

static void feeds_admit(struct feeds *feeds, int fd, const struct hb_addr *from)
{
	static const struct link_hooks hooks = { feed_take, feed_ended, feed_resume };
	const struct sync_group *group = feeds->parts.group;
	const size_t peer = mem_index(from, group->peers, group->peer_count, sizeof(*from));
	struct feed *feed;

	if (peer == group->peer_count) {
		feeds->stranger = *from;
		feeds->stranger_ms = clock_ms();
		close(fd);
		return;
	}
	feed = feeds_make_room(&feeds->all[peer * FEEDS_PER_PEER]);
	*feed = (struct feed){ { .hooks = &hooks, feed },
			       feeds,
			       .siblings = &feeds->all[peer * FEEDS_PER_PEER] };
	link_open(&feed->link, feeds->parts.base, fd, &group->key, false);
}

static void on_listener(int listener, UNUSED short what, void *context)
{
	struct feeds *feeds = context;

	for (int i = 0; i < ACCEPTS_PER_CALL; i++) {
		struct hb_addr from;
		const int fd = link_accept(listener, &from);

		/* Without descriptors it would spin. feeds_tend() has it try again. */
		if (fd < 0 && errno != EAGAIN)
			event_del(feeds->listener);
		if (fd < 0)
			return;
		feeds_admit(feeds, fd, &from);
	}
}

static void feeds_listen(struct feeds *feeds)
{
	const int fd = link_listen(feeds->parts.group);

	feeds->listen_error = (struct error){ "" };
	if (fd < 0)
		error_format(&feeds->listen_error, "cannot listen on TCP port %u: %m",
			     feeds->parts.group->port);
	else
		feeds->listener =
			event_new(feeds->parts.base, fd, EV_READ | EV_PERSIST, on_listener, feeds);
}

void feeds_tend(struct feeds *feeds)
{
	if (!feeds->listener)
		feeds_listen(feeds);
	if (feeds->listener)
		event_add(feeds->listener, NULL);
	feeds_for_each(feed, feeds)
		if (feed->link.stream && clock_ms() - feed->link.heard_ms > LINK_SILENCE_MS)
			feed_close(feed);
}

/* In turns, between which others get the data plane. */
static bool feeds_send_changes(struct feeds *feeds)
{
	struct error ignored;
	struct turn turn;

	for (bool first = true, done = false; !done; first = false) {
		if (!feeds_begin_turn(feeds, &turn))
			return false;
		if (first && turn.program->globals->logging_cpus)
			program_flush_logs(turn.program, &ignored);
		done = scan_changes(&feeds->scan, &turn, feeds->parts.news);
		if (done)
			scan_rounds(&feeds->scan, &turn, feeds->parts.news);
		feeds_end_turn(feeds);
		feeds_flush(feeds);
	}
	for (bool done = false; !done;) {
		if (!feeds_begin_turn(feeds, &turn))
			return false;
		done = scan_policy_changes(&feeds->scan, &turn, feeds->parts.news);
		feeds_end_turn(feeds);
		feeds_flush(feeds);
	}
	return true;
}

void feeds_send_news(struct feeds *feeds)
{
	if (!feeds_send_changes(feeds))
		return;
	feeds_for_each(feed, feeds) {
		if (!feed->fed || !feed->ping.sent_ms)
			continue;
		/* So that the peer knows how long an undelayed message takes. */
		link_send_time(&feed->link);
		link_send(&feed->link,
			  (struct message){ MESSAGE_PONG, &feed->ping, sizeof(feed->ping) });
		feed->ping.sent_ms = 0;
	}
}

void feeds_reset(struct feeds *feeds)
{
	feeds_for_each(feed, feeds)
		feed_close(feed);
	news_scan_free(&feeds->scan);
}

void feeds_report(const struct feeds *feeds, struct sync_status *status)
{
	status->listen_error = feeds->listen_error;
	status->stranger = feeds->stranger;
	status->stranger_ms = feeds->stranger_ms;
}

struct feeds *feeds_open(const struct feeds_parts *parts)
{
	struct feeds *feeds = mem_alloc(1, sizeof(*feeds));

	feeds->parts = *parts;
	feeds->dump_timer = evtimer_new(parts->base, on_dump_timer, feeds);
	feeds_tend(feeds);
	return feeds;
}

void feeds_close(struct feeds *feeds)
{
	feeds_reset(feeds);
	if (feeds->listener) {
		const int fd = event_get_fd(feeds->listener);

		event_free(feeds->listener);
		close(fd);
	}
	event_free(feeds->dump_timer);
	free(feeds);
}
