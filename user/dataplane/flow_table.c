// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/flow_table.h"

#include <stdlib.h>
#include <string.h>

#include "dataplane/ids/backends.h"
#include "dataplane/bpf_util.h"
#include "dataplane/exceptions.h"
#include "dataplane/ids/heirs.h"
#include "dataplane/nat/session_sweep.h"
#include "dataplane/policies/affinities.h"
#include "dataplane/policies/rates.h"
#include "dataplane/sync/flow_notes.h"

/* The clock is read again this often, to stay well within HB_TICK_SLACK of the data plane's. */
#define SETS_PER_CLOCK_READ 65536

bool flow_table_is_empty(const struct flow_table *table)
{
	for (uint32_t set = 0; set < table->buckets / 2; set++)
		if (!flow_set_is_empty(&table->sets[set]))
			return false;
	return true;
}

struct sweep {
	const struct program *program;
	struct flow_counts *counts;
	struct exception_list exceptions;
	uint32_t now;
};

static bool entry_is_live(const struct sweep *sweep, uint64_t entry)
{
	uint32_t tracking = hb_flow_is_udp(entry) ? HB_SERVICE_TRACK_UDP : HB_SERVICE_TRACK_TCP;
	const struct program *program = sweep->program;
	uint32_t id = hb_flow_backend(entry);

	return backend_has_flows(program, id) && !program->globals->backend_info[id].nat &&
	       !(program->globals->backend_info[id].untracked & tracking) &&
	       !hb_flow_expired(entry, &program->globals->backends[id], sweep->now);
}

/* Gives whether it counts as open. */
static bool entry_count_handshake(const struct sweep *sweep, uint64_t entry)
{
	struct handshake_counts *counts = &sweep->counts->handshakes[hb_flow_backend(entry)];
	int32_t age = hb_flow_age(entry, sweep->now);

	if (hb_flow_state(entry) == HB_FLOW_OPENING)
		return handshake_counts_add_opening(counts, age, entry & HB_FLOW_RETRIED);
	if (entry & (HB_FLOW_DATA | HB_FLOW_SETTLED))
		handshake_counts_add_active(counts, age);
	return hb_flow_state(entry) != HB_FLOW_CLOSED;
}

/* A peer's flow tells nothing about the handshakes here. */
static void entry_count(struct sweep *sweep, uint64_t entry, enum flow_owner owner)
{
	const bool foreign = owner == OWNER_PEER;
	uint32_t state = hb_flow_state(entry);
	uint32_t id = hb_flow_backend(entry);
	bool open = foreign || hb_flow_is_udp(entry)
			    ? state != HB_FLOW_CLOSED
			    : state != HB_FLOW_STRAY && entry_count_handshake(sweep, entry);

	sweep->counts->connections[id] += hb_flow_phase(entry) == HB_PHASE_OPEN;
	sweep->counts->foreign[id] += open && foreign;
	sweep->counts->unshared += open && owner == OWNER_UNSHARED;
	/* This tick may only just have begun, and a peer may not have swept since the close. */
	(foreign ? sweep->counts->ending_at_peers : sweep->counts->ending)[id] |=
		hb_flow_phase(entry) == HB_PHASE_CLOSED && hb_flow_age(entry, sweep->now) <= 1;
	sweep->counts->own += open && !foreign;
	(open ? sweep->counts->open : sweep->counts->closed)[id]++;
	sweep->counts->established +=
		state == HB_FLOW_ESTABLISHED || state == HB_FLOW_UDP_ESTABLISHED;
	sweep->counts->entries++;
	if (!sweep->exceptions.wanted)
		return;
	if (sweep->program->globals->backend_info[id].former)
		exception_list_add(&sweep->exceptions, ANY_SERVICE, entry);
	else if (hb_flow_may_be_exception(entry, &sweep->program->globals->exceptions, sweep->now))
		exception_list_add(&sweep->exceptions, backend_service(sweep->program, id), entry);
}

static void entry_sweep(struct sweep *sweep, const struct flow_table *table, uint32_t set,
			int position)
{
	__u64 *at = &table->sets[set].entries[position];
	__u64 entry = __atomic_load_n(at, __ATOMIC_RELAXED);

	/* A failed swap reloads the entry: a packet has just refreshed or replaced it. */
	while (entry) {
		if (entry_is_live(sweep, entry)) {
			entry_count(sweep, entry, flow_owner(sweep->program, table, set, position));
			return;
		}
		if (__atomic_compare_exchange_n(at, &entry, 0, false, __ATOMIC_RELAXED,
						__ATOMIC_RELAXED))
			return;
	}
}

static int table_sweep(struct sweep *sweep, const struct flow_table *table, struct error *err)
{
	for (uint32_t set = 0; set < table->buckets / 2; set++) {
		if (set % SETS_PER_CLOCK_READ == 0 && program_now(sweep->program, &sweep->now, err))
			return -1;
		if (flow_set_is_empty(&table->sets[set]))
			continue;
		for (int i = 0; i < HB_SET_ENTRIES; i++)
			entry_sweep(sweep, table, set, i);
	}
	return 0;
}

static int backends_free_retired(const struct program *program, struct error *err)
{
	struct hb_traffic *zeros = mem_alloc(libbpf_num_possible_cpus(), sizeof(*zeros));
	int result = 0;

	for (uint32_t id = 1; id < HB_BACKEND_IDS && !result; id++) {
		if (backend_has_flows(program, id) || backend_is_free(program, id) ||
		    program->globals->backend_info[id].heir_in)
			continue;
		if (bpf_map_update_elem(program->maps[MAP_TRAFFIC], &id, zeros, BPF_ANY) ||
		    (program->sessions.sessions &&
		     bpf_map_update_elem(program->maps[MAP_REPLIES], &id, zeros, BPF_ANY))) {
			result = error_set(err, "cannot reset a backend's counters: %m");
		} else {
			program->globals->exceptions.last_loss[id] = 0;
			program->globals->terms[id] = (struct hb_terms){ 0 };
			program->globals->backend_info[id].key.address.family = 0;
		}
	}
	free(zeros);
	return result;
}

int flows_sweep(const struct program *program, struct fair_lock *writing,
		struct flow_counts *flow_counts, struct error *err)
{
	struct sweep sweep = { program, flow_counts, .now = 0 };
	int result;

	memset(flow_counts, 0, sizeof(*flow_counts));
	fair_lock_take(writing);
	result = program_flush_logs(program, err) < 0 || program_now(program, &sweep.now, err);
	if (!result)
		sweep.exceptions = exceptions_begin_sweep(&program->globals->exceptions, sweep.now);
	fair_lock_release(writing);
	if (result)
		return -1;
	/* Flows move from the old table to the new, so in this order none is missed. */
	result = table_sweep(&sweep, &program->old_flows, err)
			 ?: table_sweep(&sweep, &program->flows, err);
	fair_lock_take(writing);
	if (!result)
		exceptions_end_sweep(&program->globals->exceptions, &sweep.exceptions);
	fair_lock_release(writing);
	free(sweep.exceptions.filter);
	for (uint32_t id = 1; id < HB_BACKEND_IDS; id++) {
		__u8 *completed = &program->globals->handshake_completed[id];

		if (*completed)
			flow_counts->handshakes[id].completed =
				__atomic_exchange_n(completed, 0, __ATOMIC_RELAXED);
	}
	/* A former id that this ends still has entries, so only the next sweep may free it. */
	if (result || sessions_sweep(program, flow_counts, err) ||
	    affinities_sweep(program, flow_counts, err) || backends_free_retired(program, err))
		return -1;
	heirs_settle(program, flow_counts);
	rates_sweep(program);
	if (flow_counts->own && program->globals->carried_at != sweep.now)
		program->globals->carried_at = sweep.now;
	return 0;
}

static uint64_t table_find(const struct flow_table *table, uint64_t hash)
{
	uint32_t bucket = hb_hash_reduce(hash, table->buckets);

	for (uint32_t step = 0; table->buckets && step < HB_SET_ENTRIES; step++) {
		uint64_t entry = __atomic_load_n(
			&table->sets[bucket / 2].entries[hb_flow_position(bucket, step)],
			__ATOMIC_RELAXED);

		if (hb_flow_fingerprint(entry) == hb_hash_fingerprint(hash))
			return entry;
	}
	return 0;
}

uint64_t flows_find(const struct program *program, const struct hb_tuple *tuple)
{
	const struct hb_config *config = &program->config;
	uint64_t entry = 0;

	for (uint32_t i = 0; i <= config->rekeying && !entry; i++) {
		const uint64_t hash = hb_hash_tuple(
			i ? &config->former_secrets[i - 1] : &config->flow_secret, tuple);

		entry = table_find(&program->flows, hash) ?: table_find(&program->old_flows, hash);
	}
	return entry;
}

bool flows_find_foreign(const struct program *program, const struct hb_tuple *tuple)
{
	const uint64_t hash = hb_hash_tuple(&program->config.flow_secret, tuple);
	struct noted_flow flow;

	if (!program->flows.notes)
		return false;
	flow = noted_flow_find(&program->flows, hash);
	return flow.entry &&
	       flow_owner(program, &program->flows, flow.set, flow.position) == OWNER_PEER;
}
