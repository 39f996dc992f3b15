// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "api/views_sync.h"

#define STRANGER_MEMORY_MS 60000

static json_t *peer_describe(const struct peer_status *peer)
{
	return json_pack(
		"{ss ss ss sI sI sI so}", "address", addr_text(&peer->address).text, "state",
		peer_state_names[peer->state], "reason", peer->reason.text, "since",
		(json_int_t)(clock_wall_ms() - clock_ms() + peer->since_ms) / 1000, "lag_ms",
		(json_int_t)peer_lag_ms(peer), "received", (json_int_t)peer->received, "differing",
		json_deep_copy(peer->differing) ?: json_array());
}

static uint64_t peer_flows_sum(const struct snapshot *snapshot)
{
	uint64_t sum = 0;

	array_for_each(service, &snapshot->applied->services)
		array_for_each(backend, &service->backends)
			sum += applied_backend_peer_flows(backend, snapshot->flow_counts);
	return sum;
}

json_t *sync_describe(const struct snapshot *snapshot)
{
	const struct config *config = &snapshot->applied->model->running;
	const struct sync_status *status = snapshot->sync;
	json_t *peers;

	if (!status)
		return json_null();
	peers = json_array();
	array_for_each(peer, &status->peers)
		json_array_append_new(peers, peer_describe(peer));
	return json_pack("{si ss? sb sI ss? so}", "port", config->sync_port, "key_file",
			 config->sync_key_file.items, "fetching", status->fetching, "peer_flows",
			 (json_int_t)peer_flows_sum(snapshot), "unlisted",
			 rose_within(status->stranger_ms, STRANGER_MEMORY_MS)
				 ? addr_text(&status->stranger).text
				 : NULL,
			 "peers", peers);
}

void sync_add_to_backend(json_t *object, const struct snapshot *snapshot,
			 const struct applied_backend *backend)
{
	size_t silent = snapshot->applied->net.sync.group.peer_count;

	if (!snapshot->applied->model->running.sync_peers.count)
		return;
	for (size_t i = 0; snapshot->sync && i < snapshot->sync->peers.count; i++)
		silent -= snapshot->sync->peers.items[i].state == PEER_SYNCED;
	json_object_update_new(
		object,
		json_pack("{sb sI sb sI}", "ending_at_peers",
			  backend->planned->keeps &&
				  snapshot->flow_counts->ending_at_peers[backend->planned->id],
			  "peer_flows",
			  (json_int_t)applied_backend_peer_flows(backend, snapshot->flow_counts),
			  "fetching",
			  !sync_status_is_counted(snapshot->sync, snapshot->flow_counts_ms),
			  "silent_peers", (json_int_t)silent));
}

static const struct vip_link *service_find_fellow(const struct service *service,
						  const struct net_snapshot *net)
{
	array_for_each(address, &service->vips) {
		const struct vip_link *vip = addr_search(&net->vip_links, address, address);

		if (vip && vip->verdict.rival == RIVAL_FELLOW)
			return vip;
	}
	return NULL;
}

/* Those of one kind that would lose flows. */
struct exposed {
	const char *first;
	size_t count;
};

/* The caller frees it. */
static char *exposed_text(struct exposed exposed, const char *flows)
{
	if (!exposed.count)
		return mem_format("%s", "");
	if (exposed.count == 1)
		return mem_format("in service %s, %s", exposed.first, flows);
	return mem_format("in service %s and %zu more, %s", exposed.first, exposed.count - 1,
			  flows);
}

json_t *failover_describe(const struct snapshot *snapshot)
{
	const struct applied_state *applied = snapshot->applied;
	struct exposed kinds[2] = { { 0 } };
	const struct vip_link *seen = NULL;
	json_t *text;
	char *direct;
	char *nat;

	array_for_each(service, &applied->model->running.services) {
		const struct vip_link *vip = service_find_fellow(service, &applied->net);
		struct exposed *kind = &kinds[hb_forward_is_nat(service->forward) ||
					      service->balance == BALANCE_LEAST_CONNECTIONS];

		if (!vip || service->second_chance || service->tracking == TRACKING_OFF)
			continue;
		*kind = (struct exposed){ kind->first ?: service->name, kind->count + 1 };
		seen = seen ?: vip;
	}
	if (!seen || applied->net.sync.group.peer_count)
		return json_null();
	nat = exposed_text(kinds[true], "every flow");
	direct = exposed_text(kinds[false],
			      "the flows that a drain, an addition or a new weight has "
			      "left on another backend than a new flow would get");
	text = json_sprintf(
		"the balancer %s serves %s too, and this one does not know its flows, so a "
		"failover would break, %s%s%s; set sync.peers and sync.key_file on both",
		mac_text(seen->verdict.rival_mac).text, addr_text(&seen->address).text, nat,
		*nat && *direct ? ", and " : "", direct);
	free(nat);
	free(direct);
	return text;
}
