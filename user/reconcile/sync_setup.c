// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/sync_setup.h"

#include <string.h>

#include "reconcile/nat/nat_path.h"

#define RESTART_TICKS (16000 / HB_TICK_MS)

static bool key_file_is_known(const struct pass *pass)
{
	const struct config *previous = pass_previous_config(pass);

	return previous && previous->sync_peers.count &&
	       array_equal(&previous->sync_key_file, &pass->model->running.sync_key_file);
}

/* Only a start or a reload reads it, so a new key can be put in place on all balancers first. */
static int setup_read_key(struct pass *pass, struct sync_setup *setup)
{
	const struct sync_setup *before = pass->published ? &pass->published->net.sync : NULL;
	const bool asked =
		!key_file_is_known(pass) || (before && pass->previous->file != pass->model->file);
	struct error err;

	if (!asked && before && before->runs) {
		setup->group.key = before->group.key;
		setup->runs = true;
		return 0;
	}
	setup->runs =
		!sync_key_read(pass->model->running.sync_key_file.items, &setup->group.key, &err);
	if (!setup->runs && asked)
		return error_set(&pass->err, "sync: key_file: %s", err.text);
	if (!setup->runs)
		applied_add_problem(
			pass->applied, true,
			mem_format("sync is suspended, as it has no key: %s", err.text));
	return 0;
}

/*
 * This host is the one that the list names, or else the address that it sends to its peers from.
 * While the link to them is down it stays who they know it as, and so keeps its share of ports.
 */
static struct hb_addr own_address(const struct pass *pass)
{
	const struct net_snapshot *net = &pass->applied->net;
	const struct config *previous = pass_previous_config(pass);
	struct hb_addr routed = { 0 };

	array_for_each(peer, &net->peers) {
		if (net_snapshot_has_address(net, &peer->destination))
			return peer->destination;
		routed = routed.family ? routed : peer->source;
	}
	if (!pass->sync || !array_equal(&previous->sync_peers, &pass->model->running.sync_peers))
		return routed;
	array_for_each(peer, &pass->sync->peers)
		if (peer->introduced)
			return pass->published->net.sync.group.own;
	return routed;
}

static void group_list_members(struct sync_group *group, const struct net_snapshot *net)
{
	array_for_each(peer, &net->peers)
		if (!net_snapshot_has_address(net, &peer->destination) &&
		    !addr_equal(&peer->destination, &group->own))
			group->peers[group->peer_count++] = peer->destination;
	group->members = sync_digest(&group->own, sizeof(group->own));
	for (uint32_t i = 0; i < group->peer_count; i++)
		group->members += sync_digest(&group->peers[i], sizeof(*group->peers));
}

/* Peers are taken to have the same file until one says otherwise. */
static bool source_is_shared(const struct hb_addr *source, const struct sync_group *group,
			     const struct sync_status *status)
{
	bool told = false;

	for (size_t i = 0; status && i < status->peers.count; i++) {
		if (peer_has_source(&status->peers.items[i], source))
			return true;
		told |= status->peers.items[i].introduced;
	}
	return group->peer_count && !told;
}

/* After a mere restart it must not step back: its peers may be the ones that lack flows. */
static bool program_has_been_carrying(const struct program *program)
{
	struct error ignored;
	uint32_t now;

	return program && program->globals->carried_at && !program_now(program, &now, &ignored) &&
	       now - program->globals->carried_at <= RESTART_TICKS;
}

int sync_setup_make(struct pass *pass)
{
	const struct config *config = &pass->model->running;
	struct net_snapshot *net = &pass->applied->net;
	struct sync_group *group = &net->sync.group;

	if (!config->sync_peers.count)
		return 0;
	if (setup_read_key(pass, &net->sync))
		return -1;
	group->port = config->sync_port;
	group->own = own_address(pass);
	group_list_members(group, net);
	array_for_each(source, &config->nat_sources) {
		group->sources[group->source_count++] = *source;
		if (source_is_shared(source, group, pass->sync))
			*array_push(&net->shared_sources) = *source;
	}
	net->fetching =
		net->sync.runs &&
		(pass->sync ? pass->sync->fetching
			    : pass->published || !program_has_been_carrying(
							 pass->reconciler->dataplane->program));
	return 0;
}

/* Of its lowest subnet, which a peer's interface on the same link has too, whatever its name. */
static uint64_t link_digest(const struct net_snapshot *net, const struct link *link)
{
	struct hb_addr lowest = { 0 };

	array_for_each(address, &net->addresses) {
		struct hb_addr subnet = address->addr;

		if (address->ifindex != link->ifindex || !address->global ||
		    address->prefix_length >= 8 * addr_size(&subnet))
			continue;
		addr_mask(&subnet, address->prefix_length);
		if (!lowest.family || addr_order(&subnet, &lowest) < 0)
			lowest = subnet;
	}
	return lowest.family ? sync_digest(&lowest, sizeof(lowest))
			     : sync_digest(link->name, strlen(link->name));
}

static void setup_add_ways(struct net_snapshot *net, const struct config *config)
{
	struct sync_ways *ways = &net->sync.ways;

	array_for_each(name, &config->interfaces) {
		const struct link *link = links_find(&net->links, name->text);
		struct sync_way *way = &ways->items[ways->count];
		const struct link *base;
		size_t ports = 0;

		if (!link)
			continue;
		ways->count++;
		base = links_base(&net->links, link, &way->tags);
		way->name =
			link_digest(net, link) * INTERFACES_MAX + (name - config->interfaces.items);
		way->by_detour = nat_needs_detour(net, config, link);
		way->ifindex = way->by_detour ? link->ifindex : base->ifindex;
		memcpy(way->mac, link->mac, ETH_ALEN);
		array_for_each(gateway, &net->gateways)
			if (gateway->resolved && gateway->ifindex == link->ifindex)
				memcpy(way->gateways[gateway->destination.family == HB_IPV6],
				       gateway->mac, ETH_ALEN);
		array_for_each(port, &net->links)
			if (link_is_port(port, base) && ports < HB_LINK_PORTS)
				way->ports[ports++] = port->ifindex;
	}
}

/* Lists count in any order. */
static uint32_t service_digest(const struct service *service, const struct access *global)
{
	const uint32_t single[] = { service->protocols,
				    service->forward,
				    service->tunnel_port,
				    service->backend_port,
				    service->proxy_protocol,
				    service->tracking,
				    service->idle_ms[PROTOCOL_TCP],
				    service->idle_ms[PROTOCOL_UDP],
				    service->on_down,
				    service->persist_ms,
				    service->persist_ms ? service->persist_prefix[0] : 0,
				    service->persist_ms ? service->persist_prefix[1] : 0,
				    service->rate_limit.count,
				    service->rate_limit.period_ms };
	uint64_t sum = sync_digest(single, sizeof(single)) + access_digest(&service->access) +
		       hb_hash_finish(access_digest(global));

	array_for_each(backend, &service->backends)
		if (service->quic && backend->server_id.length)
			sum += sync_digest(&backend->server_id, sizeof(backend->server_id)) *
			       sync_digest(&backend->key, sizeof(backend->key));
	array_for_each(vip, &service->vips)
		sum += sync_digest(vip, sizeof(*vip));
	array_for_each(ports, &service->ports)
		sum += hb_hash_finish((uint64_t)ports->first << 16 | ports->last);
	return sum;
}

void sync_setup_complete(struct applied_state *applied)
{
	struct service_digests *digests;

	if (!applied->net.sync.runs)
		return;
	setup_add_ways(&applied->net, &applied->model->running);
	applied->net.sync.blocks = applied->model->blocks;
	applied->net.sync.digests = digests = shared_new(sizeof(*digests), NULL);
	array_for_each(service, &applied->services)
		digests->of[service->planned->id] =
			service_digest(service->config, &applied->model->running.access);
}
