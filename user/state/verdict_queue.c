// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "state/verdict_queue.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>

struct verdict_set {
	struct health_verdicts verdicts;
	uint64_t serial;
};

/* One service's verdicts. */
struct turn {
	struct health_verdicts verdicts;
	bool is_loss;
	int64_t latest_ms;
};

struct verdict_queue {
	pthread_mutex_t lock; /* of the next three */
	struct verdict_set posted;
	bool has_posted;
	int64_t last_loss_ms;

	atomic_bool has_new_loss;
	atomic_bool has_turns;
	uint64_t serial;
	struct lineage lineage; /* from the pass before */
	struct verdict_set taken;
	ARRAY(struct turn) turns; /* of those; the next is last */
};

struct verdict_queue *verdict_queue_open(void)
{
	return mem_alloc(1, sizeof(struct verdict_queue));
}

void verdict_queue_close(struct verdict_queue *queue)
{
	if (!queue)
		return;
	free(queue->posted.verdicts.items);
	free(queue->taken.verdicts.items);
	free(queue->lineage.items);
	free(queue->turns.items);
	free(queue);
}

void verdict_queue_post(struct verdict_queue *queue, struct health_verdicts verdicts,
			uint64_t serial)
{
	pthread_mutex_lock(&queue->lock);
	array_for_each(verdict, &verdicts) {
		if (verdict->health == HEALTH_UP || verdict->reached_ms <= queue->last_loss_ms)
			continue;
		queue->last_loss_ms = verdict->reached_ms;
		queue->has_new_loss = true;
	}
	free(queue->posted.verdicts.items);
	queue->posted = (struct verdict_set){ verdicts, serial };
	queue->has_posted = true;
	pthread_mutex_unlock(&queue->lock);
}

bool verdict_queue_is_empty(struct verdict_queue *queue)
{
	bool empty;

	pthread_mutex_lock(&queue->lock);
	empty = queue->has_posted ? !queue->posted.verdicts.count : !queue->has_turns;
	pthread_mutex_unlock(&queue->lock);
	return empty;
}

bool verdict_queue_has_new_loss(struct verdict_queue *queue)
{
	return queue->has_new_loss;
}

uint64_t verdict_queue_advance(struct verdict_queue *queue, struct lineage lineage)
{
	free(queue->lineage.items);
	queue->lineage = lineage;
	return ++queue->serial;
}

static int turn_order(const void *left, const void *right)
{
	const struct turn *a = left;
	const struct turn *b = right;
	int order = a->is_loss - b->is_loss
			    ?: (a->latest_ms > b->latest_ms) - (a->latest_ms < b->latest_ms);

	return order ?: text_order(a->verdicts.items, b->verdicts.items);
}

/* Those that are too old to follow are dropped, since they are posted again after each pass. */
static void queue_arrange(struct verdict_queue *queue)
{
	struct health_verdicts *all = &queue->taken.verdicts;

	if (queue->taken.serial + 1 == queue->serial)
		verdicts_follow(all, &queue->lineage);
	else if (queue->taken.serial != queue->serial)
		all->count = 0;
	queue->taken.serial = queue->serial;
	queue->turns.count = 0;
	for (size_t first = 0; first < all->count;) {
		struct turn *turn = array_push(&queue->turns);

		*turn = (struct turn){ .verdicts = verdicts_of_service(all, first) };
		first += turn->verdicts.count;
		array_for_each(verdict, &turn->verdicts) {
			turn->is_loss |= verdict->health != HEALTH_UP;
			turn->latest_ms = MAX(turn->latest_ms, verdict->reached_ms);
		}
	}
	array_sort(&queue->turns, turn_order);
}

/* Returns whether there was a newer set. */
static bool queue_receive(struct verdict_queue *queue)
{
	bool newer;

	pthread_mutex_lock(&queue->lock);
	newer = queue->has_posted;
	if (newer) {
		free(queue->taken.verdicts.items);
		queue->taken = queue->posted;
		queue->posted = (struct verdict_set){ 0 };
		queue->has_posted = false;
		queue->has_new_loss = false;
		queue->has_turns = true;
	}
	pthread_mutex_unlock(&queue->lock);
	return newer;
}

struct health_verdicts verdict_queue_take(struct verdict_queue *queue, bool only_losses,
					  bool *is_loss)
{
	struct turn turn = { .is_loss = false };

	if (queue_receive(queue) || (queue->turns.count && queue->taken.serial != queue->serial))
		queue_arrange(queue);
	if (queue->turns.count &&
	    (!only_losses || queue->turns.items[queue->turns.count - 1].is_loss))
		turn = queue->turns.items[--queue->turns.count];
	queue->has_turns = queue->turns.count;
	*is_loss = turn.is_loss;
	return turn.verdicts;
}
