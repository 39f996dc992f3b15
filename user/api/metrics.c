// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "api/metrics.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "api/metrics_sync.h"
#include "api/nat_figures.h"
#include "api/warnings.h"
#include "dataplane/policies/inspect.h"
#include "dataplane/inspect.h"

static void timing_write(struct metrics_page *page, const char *name, const char *help,
			 const struct timing *timing)
{
	family_begin(page, name, "summary", help);
	evbuffer_add_printf(page->out, "halbach_%s_sum %.3f\nhalbach_%s_count %" PRIu64 "\n", name,
			    (double)timing->ms / 1000, name, timing->count);
}

enum figure {
	PACKETS,
	BYTES,
	FLOWS,
	PEER_FLOWS, /* only under sync */
	HALF_OPEN,
	SHARE,
	HEALTHY,
	HEALTH_CHANGES,
	STATE,
	REPLY_PACKETS, /* from here on, only under NAT */
	REPLY_BYTES,
	SOURCE_PORTS, /* and from here on, only if it takes any */
	SOURCE_PORTS_USED,
	FIGURES
};

struct backend_row {
	const char *service;
	const char *state;
	struct short_text name;
	double figures[FIGURES];
	enum figure end; /* of those that it has */
};

static int backend_read_nat(const struct snapshot *snapshot, const struct applied_backend *backend,
			    struct backend_row *row)
{
	struct port_use use = nat_port_use(snapshot, backend);
	struct hb_traffic replies;
	struct error err;

	if (inspect_replies(snapshot->dataplane, backend->planned->id, &replies, &err))
		return -1;
	row->figures[REPLY_PACKETS] = (double)replies.packets;
	row->figures[REPLY_BYTES] = (double)replies.bytes;
	row->figures[SOURCE_PORTS] = use.ports;
	row->figures[SOURCE_PORTS_USED] = use.used;
	row->end = use.ports ? FIGURES : SOURCE_PORTS;
	return 0;
}

static int backend_read(const struct snapshot *snapshot, const struct applied_backend *backend,
			struct backend_row *row)
{
	const struct plan_backend *planned = backend->planned;
	const struct service *service = backend->service;
	struct hb_traffic traffic;
	struct error err;

	if (inspect_traffic(snapshot->dataplane, planned->id, &traffic, &err))
		return -1;
	*row = (struct backend_row){
		service->name,
		applied_backend_state_name(backend),
		backend_key_text(&planned->key),
		{ [PACKETS] = (double)traffic.packets,
		  [BYTES] = (double)traffic.bytes,
		  [FLOWS] = applied_backend_own_flows(backend, snapshot->flow_counts),
		  [PEER_FLOWS] = applied_backend_peer_flows(backend, snapshot->flow_counts),
		  [HALF_OPEN] = snapshot->flow_counts->handshakes[planned->id].opening,
		  [SHARE] = (double)planned->slots / service->table_size,
		  [HEALTHY] = backend->state->health == HEALTH_UP,
		  [HEALTH_CHANGES] = backend->state->health_changes,
		  [STATE] = 1 },
		REPLY_PACKETS
	};
	return hb_forward_is_nat(service->forward) ? backend_read_nat(snapshot, backend, row) : 0;
}

static int backends_write(struct metrics_page *page)
{
	static const char *const families[FIGURES][3] = {
		[PACKETS] = { "backend_packets_total", "counter", "Packets sent to the backend." },
		[BYTES] = { "backend_bytes_total", "counter",
			    "Their bytes, without tunnel headers." },
		[FLOWS] = { "backend_flows", "gauge", "Open flows that are tracked to it." },
		[PEER_FLOWS] = { "backend_peer_flows", "gauge",
				 "Open flows to it that are known only from peers." },
		[HALF_OPEN] = { "backend_half_open", "gauge",
				"TCP handshakes with it that have not completed." },
		[SHARE] = { "backend_share", "gauge", "Its share of the service's slots." },
		[HEALTHY] = { "backend_healthy", "gauge", "Whether its check passes." },
		[HEALTH_CHANGES] = { "backend_health_changes_total", "counter",
				     "Changes of its health, after the first result." },
		[STATE] = { "backend_state", "gauge", "Its present state, as a label." },
		[REPLY_PACKETS] = { "backend_reply_packets_total", "counter",
				    "Under NAT, packets that the backend has sent back." },
		[REPLY_BYTES] = { "backend_reply_bytes_total", "counter", "Their bytes." },
		[SOURCE_PORTS] = { "backend_source_ports", "gauge",
				   "The source ports that NAT has towards the backend." },
		[SOURCE_PORTS_USED] = { "backend_source_ports_used", "gauge",
					"Those that sessions hold." },
	};
	ARRAY(struct backend_row) rows = { 0 };
	enum figure end = REPLY_PACKETS;
	int result = 0;

	array_for_each(service, &page->snapshot->applied->services)
		array_for_each(backend, &service->backends)
			result |= backend_read(page->snapshot, backend, array_push(&rows));
	array_for_each(row, &rows)
		end = MAX(end, row->end);
	for (enum figure figure = 0; figure < end && !result; figure++) {
		if (figure == PEER_FLOWS &&
		    !page->snapshot->applied->model->running.sync_peers.count)
			continue;
		family_begin(page, families[figure][0], families[figure][1], families[figure][2]);
		array_for_each(row, &rows)
			if (figure < row->end)
				sample(page,
				       LABELS("service", row->service, "backend", row->name.text,
					      figure == STATE ? "state" : NULL, row->state),
				       row->figures[figure]);
	}
	free(rows.items);
	return result;
}

static void services_write(struct metrics_page *page)
{
	const struct plan *plan = &page->snapshot->applied->plan;

	family_begin(page, "service_info", "gauge",
		     "The fingerprint of the service's table and hash key, as a label.");
	array_for_each(service, &plan->services) {
		char fingerprint[sizeof("0123456789abcdef")];

		snprintf(fingerprint, sizeof(fingerprint), "%016llx", service->head.fingerprint);
		sample(page, LABELS("service", service->name, "fingerprint", fingerprint), 1);
	}
	family_begin(page, "service_shortage", "gauge",
		     "Whether it has fewer healthy backends than min_healthy.");
	array_for_each(service, &plan->services)
		sample(page, LABELS("service", service->name), service->shortage);
	family_begin(page, "service_handover_stalled", "gauge",
		     "Whether replaced backends still serve, to avert a shortage.");
	array_for_each(service, &plan->services)
		sample(page, LABELS("service", service->name), service->handover_stalled);
	family_begin(page, "service_primaries", "gauge",
		     "Under single_primary, how many backends pass the check.");
	array_for_each(service, &page->snapshot->applied->services)
		if (service->config->single_primary)
			sample(page, LABELS("service", service->name), service->planned->passing);
	family_begin(page, "service_handshakes_failing", "gauge",
		     "Whether clients' TCP handshakes do not complete, and that is no SYN flood.");
	array_for_each(service, &plan->services)
		sample(page, LABELS("service", service->name),
		       !strcmp(handshakes_state(page->snapshot, service->name), "failing"));
}

#define COUNTER(constant, name, meaning) { #name, #name "_total", meaning },

static int counters_write(struct metrics_page *page)
{
	static const char *const drops[][3] = { HB_DROPS(COUNTER) };
	static const char *const events[][3] = { HB_EVENTS(COUNTER) };
	struct dataplane *dataplane = page->snapshot->dataplane;
	struct checker_counts checks = page->snapshot->checks;
	struct hb_counters counters;
	struct error err;

	if (inspect_counters(dataplane, &counters, &err))
		return -1;
	family_begin(page, "drops_total", "counter", "Packets dropped.");
	for (size_t i = 0; i < ARRAY_SIZE(drops); i++)
		sample(page, LABELS("reason", drops[i][0]), (double)counters.drops[i]);
	for (size_t i = 0; i < ARRAY_SIZE(events); i++)
		single(page, events[i][1], "counter", events[i][2], (double)counters.events[i]);
	single(page, "flows_tracked", "gauge", "Entries in the flow table, closed ones included.",
	       (double)page->snapshot->flow_counts->entries);
	single(page, "flows_capacity", "gauge", "The flow table's rated capacity.",
	       inspect_capacity(dataplane).flows);
	family_begin(page, "checks_total", "counter", "Health checks that have ended.");
	sample(page, LABELS("result", "passed"), (double)checks.outcomes[OUTCOME_PASS]);
	sample(page, LABELS("result", "failed"), (double)checks.outcomes[OUTCOME_FAIL]);
	sample(page, LABELS("result", "inconclusive"), (double)checks.outcomes[OUTCOME_UNSURE]);
	single(page, "tables_swapped_total", "counter", "Tables installed.",
	       (double)page->snapshot->tables_swapped);
	return 0;
}

static void nat_write(struct metrics_page *page)
{
	uint32_t capacity = inspect_capacity(page->snapshot->dataplane).sessions;

	if (!capacity)
		return;
	single(page, "nat_sessions", "gauge", "NAT sessions, closed ones included.",
	       page->snapshot->flow_counts->sessions);
	single(page, "nat_sessions_held", "gauge",
	       "NAT sessions that would not give way to a new one.",
	       page->snapshot->flow_counts->held_sessions);
	single(page, "nat_sessions_capacity", "gauge",
	       "How many NAT sessions their table is rated for.", capacity);
}

static void policies_write(struct metrics_page *page)
{
	static const char *const families[][4] = {
		[HB_TABLE_CLIENTS] = { "persistent_clients", "Clients that are bound to a backend.",
				       "persistent_clients_capacity",
				       "How many their table is rated for." },
		[HB_TABLE_QUIC_IDS] = { "quic_ids", "QUIC connection ids that have been learnt.",
					"quic_ids_capacity", "How many their table is rated for." },
	};
	const struct snapshot *snapshot = page->snapshot;

	single(page, "blocks", "gauge", "Prefixes that are blocked.",
	       (double)snapshot->applied->model->blocks->active);
	for (enum hb_policy_table table = 0; table < ARRAY_SIZE(families); table++) {
		const uint32_t capacity = inspect_affinity_capacity(snapshot->dataplane, table);

		if (!capacity)
			continue;
		single(page, families[table][0], "gauge", families[table][1],
		       snapshot->flow_counts->affinities[table]);
		single(page, families[table][2], "gauge", families[table][3], capacity);
	}
}

static void host_write(struct metrics_page *page)
{
	const struct applied_state *applied = page->snapshot->applied;

	family_begin(page, "interface_attached", "gauge",
		     "Whether the program is on the interface.");
	array_for_each(interface, &applied->interfaces)
		sample(page, LABELS("interface", interface->name),
		       interface->state == INTERFACE_ATTACHED);
	family_begin(page, "interface_xdp_mode", "gauge", "1 for the mode that it runs in.");
	array_for_each(interface, &applied->interfaces)
		for (enum xdp_mode mode = XDP_MODE_NATIVE; mode <= XDP_MODE_GENERIC; mode++)
			sample(page,
			       LABELS("interface", interface->name, "mode", xdp_mode_name(mode)),
			       interface->state == INTERFACE_ATTACHED && interface->mode == mode);
	single(page, "ready", "gauge", "Whether this balancer should get traffic.",
	       applied->readiness.state == VIP_READY);
	single(page, "withdrawn", "gauge", "Whether it is withdrawn by command.",
	       page->snapshot->applied->model->withdrawn);
}

static void changes_write(struct metrics_page *page)
{
	const struct snapshot *snapshot = page->snapshot;

	timing_write(page, "swap_seconds", "Time to build and install the tables of one change.",
		     &snapshot->swaps);
	single(page, "swap_failures_total", "counter", "Changes that the data plane did not take.",
	       (double)snapshot->swaps.failures);
	timing_write(page, "reload_seconds",
		     "Time from a request to reload until it is forwarding.", &snapshot->reloads);
	single(page, "reload_failures_total", "counter", "Reloads that were refused.",
	       (double)snapshot->reloads.failures);
	single(page, "config_stale", "gauge",
	       "Whether the last good file runs, because the present one was refused.",
	       *snapshot->file_error.text != '\0');
}

int metrics_write(const struct snapshot *snapshot, struct evbuffer *out)
{
	struct metrics_page page = { .out = out, .snapshot = snapshot };

	family_begin(&page, "build_info", "gauge", "The daemon's version, as a label.");
	sample(&page, LABELS("version", HALBACH_VERSION), 1);
	host_write(&page);
	changes_write(&page);
	services_write(&page);
	nat_write(&page);
	policies_write(&page);
	metrics_write_sync(&page);
	return counters_write(&page) ?: backends_write(&page);
}
