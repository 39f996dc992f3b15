// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What stops packets on a backend under NAT, which are for its own addresses. */
#include <stdlib.h>

#include "cli/doctor/doctor.h"

static bool expects_family(const struct expectation *expected, enum hb_family family)
{
	bool wanted = !expected->config.sources.count && !expected->config.vips.count;

	array_for_each(source, &expected->config.sources)
		wanted |= source->prefix.family == family;
	/* Under nat, a VIP of one family may have backends of the other. */
	array_for_each(vip, &expected->config.vips)
		wanted |= !expected->config.sources.count &&
			  (vip->family == family || expected->forward == HB_FORWARD_NAT);
	return wanted;
}

static struct receiver_config own_addresses(const struct receiver_host *host,
					    const struct expectation *expected)
{
	struct receiver_config own = { .mtu = 0 };

	array_for_each(address, &host->addresses)
		if (address->global && expects_family(expected, address->addr.family))
			*array_push(&own.vips) = address->addr;
	receiver_config_normalise(&own);
	return own;
}

static void examine_sources(const struct receiver_host *host, const struct expectation *expected,
			    json_t *findings)
{
	struct route_policy policy = { .vrfs = { &(uint32_t){ 0 }, 1 } };

	array_for_each(source, &expected->config.sources) {
		struct nexthop balancer = { .destination = source->prefix };
		struct short_text text = receiver_source_text(source);

		nexthops_route(host->netlink, &policy, &(struct nexthops){ &balancer, 1 }, NULL);
		if (balancer.error)
			find(findings, "route", text.text,
			     mem_format("this host has no route to it, so replies cannot leave"),
			     .fix = mem_format("ip route add %s via GATEWAY", text.text));
	}
}

/* The one of that family that was named, or null. */
static const struct receiver_source *balancer_of(const struct expectation *expected,
						 enum hb_family family)
{
	array_for_each(source, &expected->config.sources)
		if (source->prefix.family == family)
			return source;
	return NULL;
}

/* A gateway that is not the balancer may still lead to it, unless the balancer is on its link. */
static bool shares_link(const struct receiver_host *host, const struct nexthop *gateway,
			const struct hb_addr *balancer)
{
	array_for_each(address, &host->addresses)
		if (address->ifindex == gateway->ifindex &&
		    addr_in_prefix(balancer, &address->addr, address->prefix_length))
			return true;
	return false;
}

static void examine_gateway(const struct receiver_host *host, const struct expectation *expected,
			    const struct nexthop *gateway, json_t *findings)
{
	enum hb_family family = gateway->destination.family;
	const struct receiver_source *balancer = balancer_of(expected, family);
	const struct link *link = links_find_index(&host->links, gateway->ifindex);
	struct receiver_source via = { gateway->via, family == HB_IPV6 ? 128 : 32 };

	if (receiver_config_trusts(&expected->config, &via))
		return;
	find(findings, "route", family == HB_IPV6 ? "IPv6" : "IPv4",
	     mem_format("the default route leads to %s on %s, and under dnat replies must pass the "
			"balancer",
			gateway->routed ? addr_text(&via.prefix).text : "no gateway",
			link ? link->name : "no device"),
	     .fix = mem_format(
		     "ip%s route replace default via %s  # unless they get to it that way",
		     family == HB_IPV6 ? " -6" : "",
		     balancer ? addr_text(&balancer->prefix).text : "BALANCER"),
	     .note = !balancer || !shares_link(host, gateway, &balancer->prefix));
}

static void examine_default_route(const struct receiver_host *host,
				  const struct expectation *expected, enum hb_family family,
				  json_t *findings)
{
	const struct receiver_source *balancer = balancer_of(expected, family);
	bool routed = false;

	array_for_each(gateway, &host->gateways) {
		if (gateway->destination.family == family)
			examine_gateway(host, expected, gateway, findings);
		routed |= gateway->destination.family == family;
	}
	if (!routed)
		find(findings, "route", family == HB_IPV6 ? "IPv6" : "IPv4",
		     mem_format(
			     "there is no default route, so replies to most clients cannot leave"),
		     .fix = mem_format("ip%s route add default via %s",
				       family == HB_IPV6 ? " -6" : "",
				       balancer ? addr_text(&balancer->prefix).text : "BALANCER"),
		     .note = host->gateways.count && !balancer && !expected->config.vips.count);
}

void doctor_examine_nat_backend(struct receiver_host *host, const struct expectation *expected,
				json_t *findings)
{
	struct expectation server = *expected;

	server.config = own_addresses(host, expected);
	examine_sources(host, expected, findings);
	receiver_host_route(host, &server.config);
	array_for_each(address, &server.config.vips)
		if (expected->forward == HB_FORWARD_DNAT)
			examine_default_route(host, expected, address->family, findings);
	if (server.config.vips.count)
		doctor_examine_server(host, &server, findings);
	else
		find(findings, "address", "this host",
		     mem_format("it has no address that the balancer could send to"),
		     .fix = mem_format("ip address add ADDRESS/LENGTH dev DEVICE"));
	receiver_config_free(&server.config);
}
