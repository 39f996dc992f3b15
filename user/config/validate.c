// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "config/validate.h"

#include <linux/rtnetlink.h>
#include <stdlib.h>
#include <string.h>

#include "config/nat_rules.h"
#include "config/policy_rules.h"
#include "config/service_check.h"
#include "config/single_primary.h"
#include "path.h"

#define RING_POINTS_MAX 5000000

/* A range of ports that a service has on one VIP, in one protocol. */
struct port_claim {
	struct hb_addr vip;
	uint32_t protocol;
	struct port_range ports;
	const struct service *service;
};

struct port_claims {
	struct port_claim *items;
	size_t count;
};

struct validation {
	const struct config *config;
	struct port_claims claims;
	uint64_t combinations;
	size_t backends;
	struct config_error *error;
};

static void validation_at(struct validation *check, const struct service *service,
			  const char *setting)
{
	config_error_at_setting(check->error, service ? service->name : NULL, setting);
}

#define refuse(check, in, setting, ...) \
	(validation_at(check, in, setting), error_set((check)->error->err, __VA_ARGS__))

static int validate_sync(struct validation *check)
{
	const struct config *config = check->config;

	if (config->sync_peers.count && !config->sync_key_file.count)
		return refuse(check, NULL, "sync",
			      "sync: \"key_file\" is required, with the same key on all peers");
	array_for_each(peer, &config->sync_peers) {
		if (array_index(&config->sync_peers, peer) <
		    (size_t)(peer - config->sync_peers.items))
			return refuse(check, NULL, "sync", "sync: peers: %s is listed twice",
				      addr_text(peer).text);
		if (peer->family != config->sync_peers.items->family)
			return refuse(
				check, NULL, "sync",
				"sync: peers: list each balancer once, and all in one family");
	}
	return 0;
}

static int validate_globals(struct validation *check)
{
	const struct config *config = check->config;

	array_for_each(name, &config->interfaces)
		for (const struct interface_name *earlier = config->interfaces.items;
		     earlier < name; earlier++)
			if (!strcmp(earlier->text, name->text))
				return refuse(check, NULL, "interfaces",
					      "interfaces: %s is listed twice", name->text);
	if (config->announce_table >= RT_TABLE_DEFAULT && config->announce_table <= RT_TABLE_LOCAL)
		return refuse(check, NULL, "announce",
			      "announce: table: the host routes by table %u; use one of its own, "
			      "such as 100",
			      config->announce_table);
	if (config->sources.count == 2 &&
	    config->sources.items[0].family == config->sources.items[1].family)
		return refuse(check, NULL, "source",
			      "source: give at most one address of each family");
	if (validate_sync(check) || nat_validate_sources(config, check->error))
		return -1;
	return policy_validate_prefixes(config, check->error);
}

int config_validate_ring(const struct table_method *method, uint64_t weight, struct error *err)
{
	if (method->algorithm == TABLE_RING &&
	    weight * TABLE_WEIGHT_SCALE * method->ring_points / TABLE_DEFAULT_WEIGHT >
		    RING_POINTS_MAX)
		return error_set(err,
				 "the ring would have more than the limit of %d points; lower the "
				 "weights or ring_points",
				 RING_POINTS_MAX);
	return 0;
}

static int validate_size(struct validation *check, const struct service *service)
{
	uint64_t weight = 0;

	check->combinations += (uint64_t)service->ports.count * service->vips.count *
			       __builtin_popcount(service->protocols);
	check->backends += service->backends.count;
	if (check->combinations > COMBINATIONS_MAX)
		return refuse(check, service, "ports",
			      "more than the limit of %d combinations of VIP, protocol and port in "
			      "all (a range or \"any\" counts as one port)",
			      COMBINATIONS_MAX);
	if (check->backends > BACKENDS_MAX)
		return refuse(check, service, "backends",
			      "more than the limit of %d backends in all", BACKENDS_MAX);
	if (service->backends.count > service->table_size)
		return refuse(check, service, "table_size",
			      "table_size: %u slots are too few for %zu backends",
			      service->table_size, service->backends.count);
	array_for_each(backend, &service->backends)
		weight += backend->weight;
	validation_at(check, service, "algorithm");
	return config_validate_ring(&service->method, weight, check->error->err);
}

/* Why second chance could not keep its promise, or null. */
static const char *second_chance_objection(const struct service *service)
{
	if (service->forward != HB_FORWARD_GUE)
		return "only forward: gue can carry hops";
	if (service->method.algorithm != TABLE_RENDEZVOUS)
		return "only algorithm: rendezvous tells who had a slot before";
	if (service->method.max_load)
		return "max_load moves slots out of their ranking, so their owners could not be "
		       "found";
	if (service->slow_start_ms)
		return "under slow_start each balancer ranks by its own clock, so owners could not "
		       "be found";
	if (!(service->protocols & 1U << PROTOCOL_TCP))
		return "it needs tcp, since a backend cannot tell whether a UDP flow is its own";
	array_for_each(backend, &service->backends) {
		if (!backend->weight)
			return "a backend of weight 0 has no rank, so its connections could not be "
			       "found; drain it instead";
		if (backend->backup)
			return "a backup serves out of its rank, so its connections could not be "
			       "found";
		if (backend->key.address.family != service->backends.items->key.address.family)
			return "a list of hops has one family, so the backends' addresses must too";
	}
	return NULL;
}

static int validate_service(struct validation *check, const struct service *service)
{
	if (!service->vips.count || !service->ports.count)
		return refuse(check, service, "", "\"%s\" is required",
			      service->vips.count ? "ports" : "vips");
	if (validate_size(check, service) || nat_validate_service(service, check->error) ||
	    policy_validate_service(service, check->error))
		return -1;
	if (service->single_primary && single_primary_objection(service))
		return refuse(check, service, "single_primary", "single_primary: %s",
			      single_primary_objection(service));
	if (service->second_chance && second_chance_objection(service))
		return refuse(check, service, "second_chance", "second_chance: %s",
			      second_chance_objection(service));
	validation_at(check, service, "check");
	if (check_validate(service, check->error->err))
		return -1;
	array_for_each(vip, &service->vips)
		for (uint32_t protocol = 0; protocol < PROTOCOL_COUNT; protocol++)
			for (size_t i = 0;
			     service->protocols >> protocol & 1 && i < service->ports.count; i++)
				*array_push(&check->claims) =
					(struct port_claim){ *vip, protocol,
							     service->ports.items[i], service };
	return 0;
}

static int claim_order(const void *left, const void *right)
{
	const struct port_claim *a = left;
	const struct port_claim *b = right;
	int order = addr_order(&a->vip, &b->vip) ?: (int)(a->protocol - b->protocol);

	return order ?: a->ports.first - b->ports.first ?: strcmp(a->service->name, b->service->name);
}

/* `b` follows `a` in order. A port that is listed may share a VIP with `any`, and wins. */
static bool claims_clash(const struct port_claim *a, const struct port_claim *b)
{
	return addr_equal(&a->vip, &b->vip) && a->protocol == b->protocol &&
	       b->ports.first <= (a->ports.first ? a->ports.last : 0);
}

static int validate_claims(struct validation *check)
{
	array_sort(&check->claims, claim_order);
	for (size_t i = 1; i < check->claims.count; i++) {
		const struct port_claim *b = &check->claims.items[i];
		const struct port_claim *a = b - 1;
		char port[16] = "any";

		if (!claims_clash(a, b))
			continue;
		if (b->ports.first)
			snprintf(port, sizeof(port), "%u", b->ports.first);
		if (a->service == b->service)
			return refuse(check, b->service, "ports",
				      "%s port %s on %s is listed twice",
				      protocol_names[b->protocol], port, addr_text(&b->vip).text);
		return refuse(check, b->service, "ports",
			      "clashes with service \"%s\": both have %s port %s on %s",
			      a->service->name, protocol_names[b->protocol], port,
			      addr_text(&b->vip).text);
	}
	return 0;
}

/* The claims must be in order. */
static int validate_ranges(struct validation *check)
{
	size_t ranges = 0;
	uint64_t further_ports = 0;

	for (size_t i = 0; i < check->claims.count; i++) {
		const struct port_claim *claim = &check->claims.items[i];

		if (claim->ports.first && claim->ports.last > claim->ports.first) {
			ranges++;
			further_ports += claim->ports.last - claim->ports.first;
		}
		if (i + 1 < check->claims.count && addr_equal(&claim->vip, &claim[1].vip))
			continue;
		if (ranges > VIP_RANGES_MAX)
			check->combinations += further_ports;
		if (check->combinations > COMBINATIONS_MAX)
			return refuse(
				check, claim->service, "ports",
				"%s has more than %d port ranges, so each of its ports counts, "
				"and there are more than the limit of %d combinations of VIP, "
				"protocol and port in all; join some ranges",
				addr_text(&claim->vip).text, VIP_RANGES_MAX, COMBINATIONS_MAX);
		ranges = further_ports = 0;
	}
	return 0;
}

static struct port_claims claims_on(const struct validation *check, const struct hb_addr *vip)
{
	return array_search_all(&check->claims, vip, addr_order_unchecked);
}

static bool claim_has_any_of(const struct port_claim *claim, struct port_range ports)
{
	return !claim->ports.first || !ports.first ||
	       (ports.first <= claim->ports.last && claim->ports.first <= ports.last);
}

/* Whether what the NAT service sends to that backend falls under the claim. */
static bool claim_takes_backend(const struct port_claim *claim, const struct service *service,
				const struct hb_backend_key *backend)
{
	uint16_t port = service_backend_port(service, backend);

	if (!(service->protocols >> claim->protocol & 1))
		return false;
	if (port)
		return claim_has_any_of(claim, (struct port_range){ port, port });
	array_for_each(ports, &service->ports)
		if (claim_has_any_of(claim, *ports))
			return true;
	return false;
}

static int validate_backend_against_vips(struct validation *check, const struct service *service,
					 const struct hb_backend_key *backend)
{
	struct port_claims claims = claims_on(check, &backend->address);

	if (claims.count && !hb_forward_is_nat(service->forward))
		return refuse(check, service, "backends",
			      "backend %s is also a VIP, so packets would loop; "
			      "give the backend's own address",
			      backend_key_text(backend).text);
	array_for_each(claim, &claims)
		if (claim_takes_backend(claim, service, backend))
			return refuse(check, service, "backends",
				      "backend %s is also a VIP, on which service \"%s\" has that "
				      "port, so packets would loop; give the backend another port "
				      "or address",
				      backend_key_text(backend).text, claim->service->name);
	return 0;
}

static int validate_source_against_vips(struct validation *check, const struct hb_addr *source)
{
	struct port_claims claims = claims_on(check, source);

	array_for_each(claim, &claims)
		if (!hb_forward_is_nat(claim->service->forward))
			return refuse(check, NULL, "source",
				      "source: %s is also a VIP; backends own the VIP, and would "
				      "drop packets that come from it",
				      addr_text(source).text);
	return 0;
}

static int validate_peer_against_vips(struct validation *check, const struct hb_addr *peer)
{
	const struct port_range port = { check->config->sync_port, check->config->sync_port };
	struct port_claims claims = claims_on(check, peer);

	array_for_each(claim, &claims)
		if (!hb_forward_is_nat(claim->service->forward) ||
		    (claim->protocol == PROTOCOL_TCP && claim_has_any_of(claim, port)))
			return refuse(check, NULL, "sync",
				      "sync: peers: %s is a VIP of service \"%s\"; list the "
				      "balancers' own addresses",
				      addr_text(peer).text, claim->service->name);
	return 0;
}

static int validate_against_vips(struct validation *check)
{
	array_for_each(peer, &check->config->sync_peers)
		if (validate_peer_against_vips(check, peer))
			return -1;
	array_for_each(service, &check->config->services)
		array_for_each(backend, &service->backends)
			if (validate_backend_against_vips(check, service, &backend->key))
				return -1;
	array_for_each(source, &check->config->sources)
		if (validate_source_against_vips(check, source))
			return -1;
	return 0;
}

int config_validate(const struct config *config, struct config_error *error)
{
	struct validation check = { .config = config, .error = error };
	int result = validate_globals(&check);

	for (size_t i = 0; i < config->services.count && !result; i++)
		result = validate_service(&check, &config->services.items[i]);
	if (!result)
		result = validate_claims(&check) ?: validate_ranges(&check) ?: validate_against_vips(&check);
	free(check.claims.items);
	if (result && error->service)
		return error_prefix(error->err, "service \"%s\"", error->service);
	return result;
}
