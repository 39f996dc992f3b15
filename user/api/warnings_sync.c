// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "api/warnings_sync.h"

#include <inttypes.h>

#include "reconcile/vip/vip_leader.h"

/* A change takes about this long to reach every balancer. */
#define DISAGREEMENT_MS 10000
#define LAG_MAX_MS 2000
#define NO_ROOM_MEMORY_MS 60000

#define UNSHARED                                                                                  \
	"silent since sync was turned on or got its key, so a failover may break them; wait for " \
	"their next packet"

#define warn(lines, format, ...) \
	json_array_append_new(lines, json_sprintf("sync: " format, __VA_ARGS__))

static bool has_lasted(int64_t since_ms)
{
	return since_ms && clock_ms() - since_ms >= DISAGREEMENT_MS;
}

static void warn_of_disagreement(json_t *lines, const struct peer_status *peer, const char *name)
{
	const size_t differing = json_array_size(peer->differing);
	struct short_text others = { "" };

	if (differing > 1)
		snprintf(others.text, sizeof(others.text), " and %zu more", differing - 1);
	if (has_lasted(peer->differing_ms))
		warn(lines,
		     "peer %s has another fingerprint or other settings in service %s%s, or only "
		     "one of the two has it; compare \"halbach config show\" and \"halbach "
		     "status\" on both, and make each change on all balancers",
		     name, json_string_value(json_array_get(peer->differing, 0)), others.text);
	if (has_lasted(peer->unknown_ms))
		warn(lines,
		     "peer %s has flows to backend %s of service %s, which a failover would break, "
		     "as this balancer lacks that backend or has another forward or tracking; make "
		     "each change on all balancers",
		     name, backend_key_text(&peer->unknown.key).text, peer->unknown.service);
}

static void warn_of_peer(json_t *lines, const struct peer_status *peer,
			 const struct sync_group *group, bool fetching)
{
	const struct short_text name = addr_text(&peer->address);

	if (peer->state == PEER_UNREACHABLE || peer->state == PEER_REFUSED)
		warn(lines, "the new flows of peer %s are not known here: %s", name.text,
		     peer->reason.text);
	if (rose_within(peer->no_room_ms, NO_ROOM_MEMORY_MS))
		warn(lines,
		     "some flows of peer %s have found no room in the last minute, so a failover "
		     "may break them; raise flows, or nat.sessions, to what all balancers carry "
		     "together",
		     name.text);
	if (!fetching && !*peer->reason.text && peer_lag_ms(peer) > LAG_MAX_MS)
		warn(lines,
		     "the news of peer %s is seconds late, so a failover would break its latest "
		     "flows; look for lost packets or a lack of CPU on both",
		     name.text);
	if (peer->state != PEER_SYNCED)
		return;
	if (peer->unshared)
		warn(lines, "%u flows of peer %s have been " UNSHARED, peer->unshared, name.text);
	if (peer->intro.members != group->members)
		warn(lines,
		     "peer %s lists other balancers than this one does; give all the same "
		     "sync.peers",
		     name.text);
	warn_of_disagreement(lines, peer, name.text);
}

/* Behind ECMP each has its own, and that is right. A VIP on a link shows that this is a pair. */
static void warn_of_sources(json_t *lines, const struct applied_state *applied)
{
	const struct net_snapshot *net = &applied->net;

	array_for_each(service, &applied->services) {
		bool on_link = false;

		if (service->config->forward != HB_FORWARD_NAT)
			continue;
		array_for_each(vip, &service->config->vips)
			on_link |= addr_search(&net->vip_links, address, vip) != NULL;
		array_for_each(backend, &service->planned->backends) {
			const struct plan_path *path = &backend->path;

			for (int i = 0; on_link && !(path->flags & HB_PATH_TO_HOST) &&
					i < path->nat_source_count;
			     i++) {
				const struct hb_addr *source =
					&applied->plan.nat.sources.items[path->nat_sources[i]]
						 .address;

				if (array_has(&net->shared_sources, source))
					continue;
				warn(lines,
				     "service %s sends from %s, which no peer can take over, so a "
				     "failover would break its flows; set nat.source to the same "
				     "free address on both balancers",
				     service->name, addr_text(source).text);
				return;
			}
		}
	}
}

static void warn_of_split(json_t *lines, const struct applied_state *applied)
{
	const struct vip_link *leader = vip_leader_find(&applied->net);
	const struct vip_link *vip =
		leader && leader->verdict.rival == RIVAL_FELLOW
			? vip_leader_find_answered(&applied->net, &applied->model->running)
			: NULL;

	if (vip)
		warn(lines,
		     "this balancer has VIP %s, and another answers for the nat.source %s, so new "
		     "connections fail; have one VRRP instance move the source and all VIPs of nat "
		     "services",
		     addr_text(&vip->address).text, addr_text(&leader->address).text);
}

void warnings_add_sync(json_t *lines, const struct snapshot *snapshot)
{
	const struct sync_status *status = snapshot->sync;

	if (*snapshot->sync_error.text)
		warn(lines, "%s", snapshot->sync_error.text);
	if (!status)
		return;
	if (*status->listen_error.text)
		warn(lines,
		     "peers do not hear of this balancer's flows: %s; free it, or change sync.port",
		     status->listen_error.text);
	array_for_each(peer, &status->peers)
		warn_of_peer(lines, peer, &snapshot->applied->net.sync.group, status->fetching);
	if (snapshot->flow_counts->unshared)
		warn(lines, "%" PRIu64 " flows are not known to peers, as they have been " UNSHARED,
		     snapshot->flow_counts->unshared);
	if (has_lasted(status->lacking_ms))
		warn(lines, "%zu blocks of peers do not hold here, as %s",
		     status->heard_blocks->active,
		     snapshot->applied->model->blocks->active >= BLOCKS_MAX
			     ? "the list is full; unblock some, and put long lists into \"deny\""
			     : "they could not be applied; see the log");
	if (!status->peers.count)
		warn(lines, "%s", "no other balancer is listed; add the others to sync.peers");
	warn_of_split(lines, snapshot->applied);
	if (status->peers.count == 1)
		warn_of_sources(lines, snapshot->applied);
}
