// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Views of clients: the busiest, those that are blocked, and how many the policies know. */
#include "api/views.h"

#include <stdlib.h>
#include <sys/param.h>

#include "dataplane/policies/inspect.h"
#include "dataplane/policies/samples.h"

#define BUSIEST_MAX 100
#define CLIENT_BITS_IPV6 64

struct tally {
	struct prefix client;
	uint64_t packets;
	uint64_t bytes;
	uint32_t service; /* that has most of them */
	struct hb_addr address; /* of one sample */
};

struct tallies {
	struct tally *items;
	size_t count;
};

static struct prefix sample_client(const struct hb_sample *sample)
{
	return sample->client.family == HB_IPV6 ? prefix_of(&sample->client, CLIENT_BITS_IPV6)
						: prefix_of_host(&sample->client);
}

static int sample_order(const void *left, const void *right)
{
	const struct hb_sample *a = left;
	const struct hb_sample *b = right;
	const struct prefix clients[] = { sample_client(a), sample_client(b) };

	return prefix_order(&clients[0], &clients[1]) ?: a->service - b->service;
}

static int tally_order(const void *left, const void *right)
{
	const struct tally *a = left;
	const struct tally *b = right;

	return (a->packets < b->packets) - (a->packets > b->packets) ?: prefix_order(a, b);
}

/* The busiest first. */
static struct tallies samples_tally(struct samples *samples)
{
	struct tallies tallies = { 0 };
	struct tally *tally = NULL;
	uint64_t in_service = 0;
	uint64_t most = 0;

	array_sort(samples, sample_order);
	array_for_each(sample, samples) {
		const struct prefix client = sample_client(sample);

		if (!tally || sample_order(sample - 1, sample))
			in_service = 0;
		if (!tally || prefix_order(tally, &client)) {
			tally = array_push(&tallies);
			*tally = (struct tally){ client, .address = sample->client };
			most = 0;
		}
		tally->packets += sample->packets;
		tally->bytes += (uint64_t)sample->packets * sample->length;
		in_service += sample->packets;
		tally->service = in_service > most ? sample->service : tally->service;
		most = MAX(most, in_service);
	}
	array_sort(&tallies, tally_order);
	return tallies;
}

static json_int_t per_second(uint64_t amount, uint32_t window_ms)
{
	return (json_int_t)howmany(amount * 1000, MAX(window_ms, 1));
}

static bool client_is_limited(struct dataplane *dataplane, const struct applied_service *service,
			      const struct hb_addr *client)
{
	const struct policy_question question = { service->planned, .client = *client };
	struct policy_answer answer;
	struct error ignored;

	return service->config->rate_limit.count &&
	       !inspect_policies(dataplane, &question, &answer, &ignored) && answer.wait_ms;
}

static json_t *tally_describe(const struct snapshot *snapshot, const struct tally *tally,
			      uint64_t packets, uint32_t window_ms)
{
	const struct model *model = snapshot->applied->model;
	const struct prefix host = prefix_of_host(&tally->address);
	const struct applied_service *service = NULL;
	const char *refusal = NULL;

	array_for_each(each, &snapshot->applied->services)
		service = each->planned->id == tally->service ? each : service;
	if (blocks_match(model->blocks, &host, clock_steady_ms()))
		refusal = "blocked";
	else if (!access_judge(&model->running.access, &tally->address).admits ||
		 (service && !access_judge(&service->config->access, &tally->address).admits))
		refusal = "denied";
	else if (service && client_is_limited(snapshot->dataplane, service, &tally->address))
		refusal = "rate_limited";
	return json_pack("{ss sf sI sI ss? ss?}", "client", prefix_text(&tally->client).text,
			 "share", (double)tally->packets / (double)packets, "packets_per_second",
			 per_second(tally->packets, window_ms), "bytes_per_second",
			 per_second(tally->bytes, window_ms), "service",
			 service ? service->name : NULL, "refused", refusal);
}

json_t *view_clients(struct view *view)
{
	struct samples samples;
	struct tallies tallies;
	uint64_t packets = 0;
	json_t *clients;

	if (samples_collect(view->snapshot->dataplane, &samples, view->err))
		return NULL;
	tallies = samples_tally(&samples);
	clients = json_array();
	array_for_each(tally, &tallies)
		packets += tally->packets;
	for (size_t i = 0; i < MIN(tallies.count, BUSIEST_MAX); i++)
		json_array_append_new(clients, tally_describe(view->snapshot, &tallies.items[i],
							      packets, samples.window_ms));
	free(tallies.items);
	free(samples.items);
	return json_pack("{sI sI sI so}", "window_ms", (json_int_t)samples.window_ms, "samples",
			 (json_int_t)samples.count, "packets_per_second",
			 per_second(packets, samples.window_ms), "clients", clients);
}

json_t *view_blocks(struct view *view)
{
	const int64_t now = clock_steady_ms();
	json_t *list = json_array();

	array_for_each(block, &view->snapshot->applied->model->blocks->all) {
		const bool ends = block->until != BLOCK_FOREVER;

		if (block_is_active(block, now))
			json_array_append_new(
				list,
				json_pack("{ss sI so? so?}", "prefix",
					  prefix_text(&block->prefix).text, "since",
					  (json_int_t)block->version / 1000, "until",
					  ends ? json_integer(clock_to_wall_ms(block->until) / 1000)
					       : NULL,
					  "remaining_ms",
					  ends ? json_integer(block->until - now) : NULL));
	}
	return list;
}

static json_t *affinities_describe(const struct snapshot *snapshot, enum hb_policy_table table)
{
	const uint32_t capacity = inspect_affinity_capacity(snapshot->dataplane, table);

	return capacity ? json_pack("{sI sI}", "count",
				    (json_int_t)snapshot->flow_counts->affinities[table],
				    "capacity", (json_int_t)capacity)
			: NULL;
}

json_t *view_policies(const struct snapshot *snapshot)
{
	const struct model *model = snapshot->applied->model;

	return json_pack("{sI sI sI so? so?}", "blocks", (json_int_t)model->blocks->active, "allow",
			 (json_int_t)model->running.access.allow.count, "deny",
			 (json_int_t)model->running.access.deny.count, "persistent",
			 affinities_describe(snapshot, HB_TABLE_CLIENTS), "quic_ids",
			 affinities_describe(snapshot, HB_TABLE_QUIC_IDS));
}
