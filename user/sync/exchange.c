// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "sync/exchange.h"

#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "sync/feeds.h"
#include "sync/peer.h"
#include "sync/policies.h"
#include "util/clock.h"
#include "util/loop.h"
#include "util/shared.h"

#define NEWS_MS 20
#define REPORT_MS 100
#define CARRIED_MS 300
/* A balancer waits so long for a peer to answer, and so long for the end of its dump. */
#define ABSENT_MS 5000
#define FETCH_MAX_MS 60000

/* What connections depend on. With any other, places in the tables mean something else. */
struct tables {
	uint32_t incarnation;
	uint32_t flows;
	uint32_t sessions;
	uint32_t old_sessions;
	struct policy_sizes policies;
};

struct exchange {
	struct dataplane *dataplane;
	struct sync_group group;
	int changed;
	pthread_t thread;
	atomic_bool stopping;

	pthread_mutex_t lock; /* of the next six */
	struct sync_ways next_ways;
	const struct service_digests *next_digests;
	const struct blocks *next_blocks;
	bool linked;
	const struct flow_counts *counts; /* until the thread takes them */
	const struct sync_status *status;

	/* For the thread. */
	struct loop_events events;
	struct turns turns;
	struct tables tables;
	bool tables_differ;
	struct sync_ways ways;
	const struct service_digests *digests;
	const struct blocks *blocks;
	struct block_array new_blocks;
	const struct blocks *heard_blocks; /* until the daemon has them */
	int64_t lacking_ms; /* since when any of those has been active, or 0 */
	struct catalog catalog;
	int64_t catalog_ms;
	struct origins origins;
	struct feeds *feeds;
	struct peer_parts peer_parts;
	struct peer peers[SYNC_MEMBERS_MAX];
	bool fetching;
	int64_t waiting_ms; /* since when */
	int64_t waited_ms;
	int64_t reported_ms;
	const struct peer_counts *carried;
	int64_t carried_ms;
};

#define peers_for_each(peer, exchange)              \
	for (struct peer *peer = (exchange)->peers; \
	     peer < (exchange)->peers + (exchange)->group.peer_count; peer++)

static struct tables tables_of(const struct program *program)
{
	const struct hb_config *config = &program->config;

	return (struct tables){ config->incarnation, config->flows_id, config->nat.sessions_id,
				config->old_nat.sessions_id, program_sizes(program).policies };
}

static void turn_end(void *context)
{
	pthread_mutex_unlock(&((struct exchange *)context)->dataplane->lock);
}

static bool turn_begin(void *context, struct turn *turn)
{
	struct exchange *exchange = context;
	struct error ignored;
	struct tables tables;

	pthread_mutex_lock(&exchange->dataplane->lock);
	*turn = (struct turn){ exchange->dataplane->program, &exchange->catalog, &exchange->ways,
			       .blocks = exchange->blocks, &exchange->new_blocks };
	tables = tables_of(turn->program);
	exchange->tables_differ |= memcmp(&tables, &exchange->tables, sizeof(tables)) != 0 ||
				   program_now(turn->program, &turn->now, &ignored) ||
				   program_nat_now(turn->program, &turn->nat_now, &ignored);
	exchange->tables = tables;
	if (exchange->tables_differ) {
		turn_end(exchange);
		return false;
	}
	if (clock_ms() - exchange->catalog_ms >= NEWS_MS / 2) {
		catalog_refresh(&exchange->catalog, turn->program, exchange->digests->of);
		exchange->catalog_ms = clock_ms();
	}
	return true;
}

static bool peer_is_awaited(const struct peer *peer, int64_t since_ms)
{
	return peer->status.state != PEER_SYNCED && clock_ms() - since_ms < FETCH_MAX_MS &&
	       clock_ms() - MAX(since_ms, peer->heard_ms) < ABSENT_MS;
}

/* Once it has ended, only the loss of every link begins the wait again: not that of a peer. */
static void exchange_judge_wait(struct exchange *exchange, bool linked)
{
	bool awaited = !linked;

	if (!linked)
		exchange->waiting_ms = clock_ms();
	else if (!exchange->fetching)
		return;
	peers_for_each(peer, exchange)
		awaited |= peer_is_awaited(peer, exchange->waiting_ms);
	exchange->fetching = awaited;
	exchange->waited_ms = clock_ms();
}

/* Whether a pass would come out differently. */
static bool statuses_differ(const struct sync_status *a, const struct sync_status *b)
{
	for (size_t i = 0; i < a->peers.count; i++) {
		const struct peer_status *one = &a->peers.items[i];
		const struct peer_status *other = &b->peers.items[i];

		if (one->introduced != other->introduced ||
		    memcmp(one->intro.sources, other->intro.sources, sizeof(one->intro.sources)) !=
			    0)
			return true;
	}
	return a->fetching != b->fetching;
}

/* At once after a dump, so that whoever sees it ended has its counts too. */
static void exchange_sum_carried(struct exchange *exchange, int64_t fetched_ms)
{
	struct peer_counts *carried;

	if (clock_ms() - exchange->carried_ms < CARRIED_MS && fetched_ms < exchange->carried_ms)
		return;
	carried = shared_new(sizeof(*carried), NULL);
	peers_for_each(peer, exchange)
		if (peer->intake)
			peer_names_count(&peer->intake->names, &exchange->catalog, carried);
	shared_release(exchange->carried);
	exchange->carried = carried;
	exchange->carried_ms = clock_ms();
}

static void exchange_report(struct exchange *exchange)
{
	struct sync_status *status = sync_status_new();
	const struct sync_status *before;

	status->fetching = exchange->fetching;
	status->fetched_ms = exchange->waited_ms;
	status->heard_blocks = shared_hold(exchange->heard_blocks);
	status->lacking_ms = exchange->lacking_ms;
	feeds_report(exchange->feeds, status);
	peers_for_each(peer, exchange) {
		*array_push(&status->peers) = peer->status;
		json_incref(peer->status.differing);
		status->fetched_ms = MAX(status->fetched_ms, peer->fetched_ms);
	}
	exchange_sum_carried(exchange, status->fetched_ms);
	status->carried = shared_hold(exchange->carried);
	pthread_mutex_lock(&exchange->lock);
	before = exchange->status;
	exchange->status = status;
	pthread_mutex_unlock(&exchange->lock);
	if (before && statuses_differ(before, status))
		eventfd_write(exchange->changed, 1);
	shared_release(before);
	exchange->reported_ms = clock_ms();
}

static void exchange_set_heard(struct exchange *exchange, const struct blocks *heard)
{
	shared_release(exchange->heard_blocks);
	exchange->heard_blocks = heard;
	exchange->lacking_ms = heard->active ? exchange->lacking_ms ?: clock_ms() : 0;
}

/* Passes on this balancer's changes, and offers those of its peers. It takes over `own`. */
static void exchange_trade_blocks(struct exchange *exchange, const struct blocks *own)
{
	if (own != exchange->blocks) {
		export_blocks(own, exchange->blocks, &exchange->catalog.news);
		exchange_set_heard(exchange, blocks_lacked_by(exchange->heard_blocks, own));
	}
	shared_release(exchange->blocks);
	exchange->blocks = own;
	if (!exchange->new_blocks.count)
		return;
	if (exchange->heard_blocks->active < (size_t)SYNC_MEMBERS_MAX * BLOCKS_MAX)
		exchange_set_heard(exchange,
				   blocks_merge(exchange->heard_blocks, &exchange->new_blocks,
						clock_steady_ms()));
	free(exchange->new_blocks.items);
	exchange->new_blocks = (struct block_array){ 0 };
	exchange_report(exchange);
	eventfd_write(exchange->changed, 1);
}

static void on_news_timer(UNUSED int fd, UNUSED short what, void *context)
{
	struct exchange *exchange = context;
	const bool fetched = !exchange->fetching;
	const struct flow_counts *counts;
	const struct blocks *blocks;
	bool linked;

	if (exchange->stopping)
		event_base_loopbreak(exchange->events.base);
	pthread_mutex_lock(&exchange->lock);
	exchange->ways = exchange->next_ways;
	shared_release(exchange->digests);
	exchange->digests = shared_hold(exchange->next_digests);
	blocks = shared_hold(exchange->next_blocks);
	linked = exchange->linked;
	counts = exchange->counts;
	exchange->counts = NULL;
	pthread_mutex_unlock(&exchange->lock);
	exchange_trade_blocks(exchange, blocks);
	feeds_send_news(exchange->feeds);
	if (counts)
		catalog_count(&exchange->catalog, counts);
	shared_release(counts);
	if (exchange->tables_differ) {
		feeds_reset(exchange->feeds);
		peers_for_each(peer, exchange)
			peer_hang_up(peer);
		exchange->tables_differ = false;
	}
	peers_for_each(peer, exchange)
		peer_tend(peer);
	exchange_judge_wait(exchange, linked);
	if (fetched == exchange->fetching || clock_ms() - exchange->reported_ms >= REPORT_MS) {
		feeds_tend(exchange->feeds);
		exchange_report(exchange);
	}
}

static void *exchange_main(void *context)
{
	const struct exchange *exchange = context;

	pthread_setname_np(pthread_self(), "sync");
	event_base_dispatch(exchange->events.base);
	return NULL;
}

static void exchange_free(struct exchange *exchange)
{
	peers_for_each(peer, exchange)
		peer_hang_up(peer);
	feeds_close(exchange->feeds);
	loop_events_free(&exchange->events);
	event_base_free(exchange->events.base);
	catalog_free(&exchange->catalog);
	shared_release(exchange->counts);
	shared_release(exchange->digests);
	shared_release(exchange->next_digests);
	shared_release(exchange->blocks);
	shared_release(exchange->next_blocks);
	free(exchange->new_blocks.items);
	shared_release(exchange->heard_blocks);
	shared_release(exchange->carried);
	shared_release(exchange->status);
	free(exchange);
}

static void exchange_begin(struct exchange *exchange, struct event_base *base)
{
	exchange->events = (struct loop_events){ base, .context = exchange };
	exchange->turns = (struct turns){ turn_begin, turn_end, exchange };
	exchange->peer_parts = (struct peer_parts){ base, &exchange->group, &exchange->turns,
						    &exchange->catalog, &exchange->origins };
	exchange->feeds = feeds_open(&(struct feeds_parts){
		base, &exchange->group, &exchange->turns, &exchange->catalog.news });
	exchange->digests = shared_hold(exchange->next_digests);
	exchange->blocks = shared_hold(exchange->next_blocks);
	exchange->heard_blocks = blocks_merge(NULL, &exchange->new_blocks, clock_steady_ms());
	exchange->fetching = true;
	exchange->waiting_ms = clock_ms();
	peers_for_each(peer, exchange)
		*peer = (struct peer){ &exchange->peer_parts,
				       .status = { exchange->group.peers[peer - exchange->peers],
						   .since_ms = clock_ms(),
						   .known_ms = clock_ms() } };
	loop_add_interval(&exchange->events, NEWS_MS, on_news_timer);
	exchange_report(exchange);
}

struct exchange *exchange_open(struct dataplane *dataplane, const struct sync_setup *setup,
			       bool linked, int changed, struct error *err)
{
	struct event_base *base = event_base_new();
	struct exchange *exchange;

	if (!base) {
		error_format(err, "cannot start its event loop: %m");
		return NULL;
	}
	exchange = mem_alloc(1, sizeof(*exchange));
	exchange->dataplane = dataplane;
	exchange->group = setup->group;
	exchange->changed = changed;
	pthread_mutex_init(&exchange->lock, NULL);
	exchange_follow(exchange, setup, linked);
	exchange_begin(exchange, base);
	if (!thread_spawn(&exchange->thread, exchange_main, exchange))
		return exchange;
	error_format(err, "cannot start its thread: %m");
	exchange_free(exchange);
	return NULL;
}

void exchange_close(struct exchange *exchange)
{
	if (!exchange)
		return;
	exchange->stopping = true;
	pthread_join(exchange->thread, NULL);
	exchange_free(exchange);
}

bool exchange_follow(struct exchange *exchange, const struct sync_setup *setup, bool linked)
{
	if (!setup->runs || memcmp(&exchange->group, &setup->group, sizeof(setup->group)) != 0)
		return false;
	pthread_mutex_lock(&exchange->lock);
	exchange->next_ways = setup->ways;
	shared_release(exchange->next_digests);
	exchange->next_digests = shared_hold(setup->digests);
	shared_release(exchange->next_blocks);
	exchange->next_blocks = shared_hold(setup->blocks);
	exchange->linked = linked;
	pthread_mutex_unlock(&exchange->lock);
	return true;
}

void exchange_tell_counts(struct exchange *exchange, const struct flow_counts *counts)
{
	pthread_mutex_lock(&exchange->lock);
	shared_release(exchange->counts);
	exchange->counts = shared_hold(counts);
	pthread_mutex_unlock(&exchange->lock);
}

const struct sync_status *exchange_status(struct exchange *exchange)
{
	const struct sync_status *status;

	pthread_mutex_lock(&exchange->lock);
	status = shared_hold(exchange->status);
	pthread_mutex_unlock(&exchange->lock);
	return status;
}
