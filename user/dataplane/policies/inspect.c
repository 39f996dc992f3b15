// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/policies/inspect.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "dataplane/policies/affinities.h"
#include "dataplane/policies/rates.h"
#include "dataplane/policies/server_ids.h"
#include "policy/load.h"
#include "util/backend_key.h"

/* So many are read at a time, since the slow path waits for the lock. */
#define SETS_PER_TURN 1024

struct inspection {
	const struct program *program;
	const struct policy_question *question;
	const struct hb_policy *policy;
	uint64_t fine;
	struct policy_answer *answer;
};

static struct hb_backend_key backend_key_of(const struct program *program, uint32_t id)
{
	return program->globals->backend_info[id].key;
}

static struct client_view client_describe(const struct program *program,
					  const struct affinity *entry, uint32_t now)
{
	struct client_view view = {
		{ { .family = entry->key.family }, entry->key.length },
		entry->key.service,
		backend_key_of(program, hb_affinity_backend(entry->word)),
		MAX(hb_affinity_age(entry->word, now), 0) * 1000U,
		(entry->word & HB_AFFINITY_STATE) == HB_AFFINITY_OPENING,
		entry->word & HB_AFFINITY_FOREIGN,
	};

	memcpy(view.prefix.address.word, entry->key.word, sizeof(view.prefix.address.word));
	return view;
}

static void inspect_rate(const struct inspection *look)
{
	const uint64_t interval = look->policy->rate_interval;
	const uint64_t most = interval * look->policy->rate_burst;
	const uint64_t debt = rate_debt(look->program,
					hb_rate_hash(&look->program->config.flow_secret,
						     &look->question->client, look->policy),
					look->fine >> HB_RATE_TIME_SHIFT);

	if (hb_rate_admits(debt, look->policy))
		look->answer->flows_allowed = (most - debt) / interval;
	else
		look->answer->wait_ms = howmany((debt + interval - most) * 1000, HB_RATE_SECOND);
}

static void inspect_connection_id(const struct inspection *look)
{
	const struct program *program = look->program;
	struct hb_affinity_key id = look->question->connection_id;
	const struct plan_backend *bound =
		backend_key_search(&look->question->service->backends, key, &look->question->bound);
	struct affinity entry;
	uint32_t named;

	id.service = look->question->service->id;
	named = server_ids_find(program, &id);
	if ((!bound || program->globals->terms[bound->id].has_server_id) &&
	    hb_backend_keeps(program->globals->backends[named].word, id.service, HB_PACKET_UDP))
		look->answer->by_server_id = backend_key_of(program, named);
	entry = affinity_find(program, &id);
	if (affinity_holds(program, &entry, look->fine >> HB_FINE_SECOND_SHIFT) &&
	    (!bound || hb_quic_id_is_sure(id.length, look->policy->id_lengths)))
		look->answer->by_learnt_id =
			backend_key_of(program, hb_affinity_backend(entry.word));
}

static int inspect_client(const struct inspection *look, struct error *err)
{
	const uint32_t now = look->fine >> HB_FINE_SECOND_SHIFT;
	const uint32_t service = look->question->service->id;
	struct hb_affinity_key key;
	struct table_view table;
	struct hb_tuple tuple;
	struct affinity entry;

	hb_client_key(&key, &look->question->client, look->policy, service);
	entry = affinity_find(look->program, &key);
	look->answer->client = client_describe(look->program, &entry, now);
	if (!affinity_holds(look->program, &entry, now))
		look->answer->client.backend = (struct hb_backend_key){ 0 };
	if (table_open(look->program, service, &table, err))
		return -1;
	tuple = hb_client_tuple(&key);
	if (table.head)
		look->answer->by_prefix = backend_key_of(
			look->program, table.slots[hb_table_slot(table.head, &tuple)]);
	table_close(&table);
	return 0;
}

static void inspect_load(const struct inspection *look, uint32_t backend, uint64_t *least)
{
	const struct hb_load *loads = look->program->policy_tables[HB_TABLE_LOADS];
	const uint32_t connections = MAX(hb_load_connections(&loads[backend]), 0);
	const uint64_t cost = look->program->globals->terms[backend].cost;

	if (!cost || connections * cost >= *least)
		return;
	*least = connections * cost;
	look->answer->by_load = backend_key_of(look->program, backend);
	look->answer->least_connections = connections;
}

static int inspect_load_samples(const struct inspection *look, uint64_t least, struct error *err)
{
	struct table_view table;

	if (table_open(look->program, look->question->service->id, &table, err))
		return -1;
	for (uint32_t i = 0; table.head && i < HB_LOAD_SAMPLES - 1; i++) {
		const __be32 number = look->question->hash + i;
		const struct hb_tuple tuple = { &number, &number, .ipv6 = false };

		inspect_load(look, table.slots[hb_table_slot(table.head, &tuple)], &least);
	}
	table_close(&table);
	return 0;
}

/* As the program chooses, if no handshake is under way. */
static int inspect_loads(const struct inspection *look, const struct hb_backend_key *by_table,
			 struct error *err)
{
	const struct plan_service *service = look->question->service;
	const struct plan_backend *first = backend_key_search(&service->backends, key, by_table);
	const struct plan_backend *all = service->backends.items;
	uint64_t least = UINT64_MAX;

	if (!first)
		return 0;
	inspect_load(look, first->id, &least);
	if (look->policy->candidates > HB_EXACT_CANDIDATES)
		return inspect_load_samples(look, least, err);
	for (size_t i = 1; i < service->backends.count; i++)
		inspect_load(look, all[(first - all + i) % service->backends.count].id, &least);
	return 0;
}

static bool inspection_covers(const struct inspection *look, uint32_t flag,
			      enum hb_policy_table table)
{
	return look->question->service->head.flags & flag && look->program->policy_tables[table];
}

static int inspection_run(struct inspection *look, struct error *err)
{
	if (program_fine_now(look->program, &look->fine, err))
		return -1;
	if (inspection_covers(look, HB_SERVICE_LIMITED, HB_TABLE_RATES))
		inspect_rate(look);
	if (inspection_covers(look, HB_SERVICE_QUIC, HB_TABLE_QUIC_IDS) &&
	    look->question->connection_id.length)
		inspect_connection_id(look);
	if (inspection_covers(look, HB_SERVICE_PERSIST, HB_TABLE_CLIENTS) &&
	    inspect_client(look, err))
		return -1;
	if (!inspection_covers(look, HB_SERVICE_LEAST, HB_TABLE_LOADS))
		return 0;
	return inspect_loads(look,
			     look->answer->by_prefix.address.family ? &look->answer->by_prefix
								    : &look->question->by_table,
			     err);
}

int inspect_policies(struct dataplane *dataplane, const struct policy_question *question,
		     struct policy_answer *answer, struct error *err)
{
	struct inspection look = { .question = question, .answer = answer };
	int result;

	*answer = (struct policy_answer){ 0 };
	pthread_mutex_lock(&dataplane->lock);
	look.program = dataplane->program;
	look.policy = &look.program->globals->policies[question->service->id];
	result = inspection_run(&look, err);
	pthread_mutex_unlock(&dataplane->lock);
	return result;
}

/* Gives 1 if the table goes on beyond those sets, or else 0 or -1. */
static int clients_describe(const struct program *program, uint32_t first, client_taker take,
			    void *context, struct error *err)
{
	const uint32_t sets = program->config.policy_sizes[HB_TABLE_CLIENTS];
	uint64_t fine;

	if (program_fine_now(program, &fine, err))
		return -1;
	for (uint32_t set = first; set < MIN(sets, first + SETS_PER_TURN); set++) {
		for (uint32_t position = 0; position < HB_AFFINITY_WAYS; position++) {
			const struct affinity entry =
				affinity_read(program, HB_TABLE_CLIENTS, set, position);
			const uint32_t now = fine >> HB_FINE_SECOND_SHIFT;
			struct client_view view;

			if (!affinity_holds(program, &entry, now))
				continue;
			view = client_describe(program, &entry, now);
			take(context, &view);
		}
	}
	return first + SETS_PER_TURN < sets;
}

int inspect_clients(struct dataplane *dataplane, client_taker take, void *context,
		    struct error *err)
{
	int result = 1;

	for (uint32_t first = 0; result > 0; first += SETS_PER_TURN) {
		pthread_mutex_lock(&dataplane->lock);
		result = clients_describe(dataplane->program, first, take, context, err);
		pthread_mutex_unlock(&dataplane->lock);
	}
	return result;
}

uint32_t inspect_affinity_capacity(struct dataplane *dataplane, enum hb_policy_table table)
{
	uint32_t size;

	pthread_mutex_lock(&dataplane->lock);
	size = dataplane->program->config.policy_sizes[table];
	pthread_mutex_unlock(&dataplane->lock);
	return policy_table_capacity(size);
}
