/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Verdicts that wait for their tables. Services that lose a backend come first, and then the latest
 * news, so that one failover need not wait for thousands of others.
 *
 * Verdicts name the services of one pass, which each set gives by its serial number.
 */
#pragma once

#include "state/verdicts.h"

struct verdict_queue;

struct verdict_queue *verdict_queue_open(void);
void verdict_queue_close(struct verdict_queue *queue);

/* These three are for any thread. This takes them over, in place of all that were waiting. */
void verdict_queue_post(struct verdict_queue *queue, struct health_verdicts verdicts,
			uint64_t serial);
bool verdict_queue_is_empty(struct verdict_queue *queue);
/* Whether a backend has failed since the last verdict_queue_take(). */
bool verdict_queue_has_new_loss(struct verdict_queue *queue);

/* The rest are for one thread at a time. This takes the lineage to the next pass's services. */
uint64_t verdict_queue_advance(struct verdict_queue *queue, struct lineage lineage);
/* The next service's, which last until the next call; or none. */
struct health_verdicts verdict_queue_take(struct verdict_queue *queue, bool only_losses,
					  bool *is_loss);
