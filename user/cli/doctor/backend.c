// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What stops packets on a backend. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cli/doctor/doctor.h"
#include "net/nexthop.h"
#include "net/sysctl.h"
#include "receiver/arguments.h"
#include "receiver/sysctls.h"

#define RECENT_MS (INT64_C(5) * 60 * 1000)

static void examine_vips(const struct receiver_host *host, const struct receiver_config *config,
			 json_t *findings)
{
	const struct link *home = receiver_host_home(host, host->link);

	array_for_each(vip, &config->vips) {
		struct short_text text = addr_text(vip);
		bool present = false;

		array_for_each(address, &host->addresses)
			present |= addr_equal(&address->addr, vip) &&
				   (address->ifindex == home->ifindex ||
				    receiver_host_home(host, links_find_index(&host->links,
									      address->ifindex)) ==
					    home);
		if (!present)
			find(findings, "vip", text.text,
			     mem_format("this host lacks the VIP, so it discards packets for it"),
			     .fix = mem_format("ip address add %s dev %s", text.text, home->name));
	}
}

/* Clients may all be nearby, so it is a problem only to one who asks about that VIP. */
static void examine_default_route(const struct receiver_host *host, const struct hb_addr *vip,
				  bool asked, json_t *findings)
{
	array_for_each(gateway, &host->gateways)
		if (gateway->destination.family == vip->family)
			return;
	find(findings, "route", vip->family == HB_IPV6 ? "IPv6" : "IPv4",
	     mem_format("there is no default route, so replies to most clients cannot leave"),
	     .fix = mem_format("ip%s route add default via GATEWAY",
			       vip->family == HB_IPV6 ? " -6" : ""),
	     .note = !asked);
}

/* The key is written with slashes, since a device's name may have dots. */
static char *sysctl_command(struct sysctl_need need)
{
	return mem_format("sysctl -w net/ipv4/conf/%s/%s=%d", need.device, need.name, need.value);
}

static void examine_sysctls(const struct receiver_host *host, json_t *findings)
{
	struct sysctl_need needs[RX_SYSCTLS_MAX];

	for (size_t i = 0, count = receiver_sysctls_review(host, needs); i < count; i++) {
		const char *problem = "this host answers ARP for the VIP, and draws its traffic "
				      "away from the balancer";
		bool filter = !strcmp(needs[i].name, "rp_filter");

		if (filter)
			problem = "strict filtering drops clients' packets, since replies leave by "
				  "another device";
		else if (!strcmp(needs[i].name, "arp_announce"))
			problem = "this host names the VIP in its ARP requests, and draws its "
				  "traffic away from the balancer";
		finding_add(findings, (struct finding){ filter ? "rp_filter" : "arp", needs[i].name,
							mem_format("%s", problem),
							.fix = sysctl_command(needs[i]) });
	}
}

static void examine_sighting(const struct receiver_host *host, const struct receiver *receiver,
			     enum rx_counter counter, json_t *findings)
{
	struct hb_addr address = receiver_sighting(receiver, counter, RECENT_MS);
	bool source = counter != RX_UNKNOWN_VIP;
	struct short_text text = addr_text(&address);

	if (!address.family)
		return;
	finding_add(
		findings,
		(struct finding){
			source ? "source" : "vip", text.text,
			source ? mem_format("the receiver on %s does not trust this %s; if it is a "
					    "balancer or a backend, add it",
					    host->link->name,
					    counter == RX_UNTRUSTED_HOP
						    ? "hop"
						    : "sender of tunnel packets")
			       : mem_format("tunnel packets come for this address, which the "
					    "receiver on %s does not have; if it is a VIP, add it",
					    host->link->name),
			.fix = mem_format("halbach receiver add --dev %s --%s %s", host->link->name,
					  source ? "from" : "vip", text.text) });
}

static void examine_clamps(const struct receiver_host *host, const struct receiver *receiver,
			   json_t *findings)
{
	struct links links = receiver_host_reply_links(host, &receiver->config);
	char *arguments = mem_format(" receiver add --dev %s", host->link->name);

	array_for_each(link, &links)
		if (!receiver_clamps_on(receiver, link->ifindex))
			finding_add(
				findings,
				(struct finding){
					"mtu", link->name,
					mem_format("replies leave by it with no MSS clamp, so "
						   "uploads hang where ICMP is filtered"),
					.fix = tc_qdisc_allows_egress(host->netlink, link->ifindex)
						       ? mem_format("halbach%s", arguments)
						       : mem_format("tc qdisc del dev %s ingress "
								    "&& halbach%s  # then add its "
								    "other filters again",
								    link->name, arguments) });
	free(arguments);
	free(links.items);
}

static void examine_tcx(const struct receiver_host *host, const struct receiver *receiver,
			json_t *findings)
{
	bool hidden = receiver->filter.hidden;

	array_for_each(clamp, &receiver->clamps)
		hidden |= clamp->hidden;
	if (hidden)
		find(findings, "tcx", host->link->name,
		     mem_format("another tcx program runs before the receiver, and may keep "
				"packets from it"),
		     .fix = mem_format("halbach receiver add --dev %s", host->link->name));
}

static void examine_conntrack(const struct receiver_host *host, const struct receiver *receiver,
			      json_t *findings)
{
	uint64_t counts[RX_COUNTER_COUNT];
	struct error ignored;

	if (!receiver->state.asks_conntrack && !receiver_count(receiver, counts, &ignored) &&
	    counts[RX_PASSED_ON])
		find(findings, "conntrack", host->link->name,
		     mem_format("the receiver cannot ask conntrack, so second chance resets the "
				"connections of a server behind DNAT"),
		     .fix = mem_format(
			     "on a kernel with BTF and nf_conntrack: halbach receiver add --dev %s",
			     host->link->name),
		     .note = true);
}

static void examine_receiver(struct receiver_host *host, const struct receiver *receiver,
			     const struct expectation *expected, json_t *findings)
{
	host->link = links_find_index(&host->links, receiver->filter.ifindex);
	receiver_host_route(host, &receiver->config);
	if (!host->link->carrier)
		find(findings, "link", host->link->name, mem_format("it has no carrier"),
		     .fix = mem_format("check that it is up, its cable, and the switch's port"));
	examine_vips(host, &receiver->config, findings);
	if (receiver->config.vips.items[0].family == HB_IPV4)
		examine_sysctls(host, findings);
	array_for_each(vip, &receiver->config.vips)
		if (!expected->config.vips.count || receiver_config_has_vip(&expected->config, vip))
			examine_default_route(host, vip, expected->config.vips.count, findings);
	examine_clamps(host, receiver, findings);
	examine_tcx(host, receiver, findings);
	examine_conntrack(host, receiver, findings);
	examine_sighting(host, receiver, RX_UNTRUSTED_SOURCE, findings);
	examine_sighting(host, receiver, RX_UNTRUSTED_HOP, findings);
	examine_sighting(host, receiver, RX_UNKNOWN_VIP, findings);
}

/*
 * No route to a client leads through a tunnel device, so strict reverse-path filtering drops all
 * that it unwraps. If the device has no IPv4 address, loose filtering does too.
 */
static void examine_tunnel_device(const struct receiver_host *host, const struct link *link,
				  json_t *findings)
{
	const char *const scopes[] = { "all", link->name };
	bool addressed = false;
	struct error ignored;
	int values[2] = { 0 };

	array_for_each(address, &host->addresses)
		addressed |= address->ifindex == link->ifindex && address->addr.family == HB_IPV4;
	for (size_t i = 0; i < ARRAY_SIZE(scopes); i++)
		sysctl_read(scopes[i], "rp_filter", &values[i], &ignored);
	for (size_t i = 0; i < ARRAY_SIZE(scopes); i++)
		if (values[i] && (!addressed || MAX(values[0], values[1]) == 1))
			finding_add(findings,
				    (struct finding){ "rp_filter", scopes[i],
						      mem_format("reverse-path filtering drops "
								 "what a tunnel device unwraps"),
						      .fix = sysctl_command((struct sysctl_need){
							      scopes[i], "rp_filter", 0 }) });
}

/* Packets probably arrive by the route to a balancer, or else by the default route. */
static const struct link *arrival_link(struct receiver_host *host,
				       const struct expectation *expected)
{
	struct route_policy policy = { .vrfs = { &(uint32_t){ 0 }, 1 } };
	struct nexthop balancer = { .error = 0 };
	const struct link *link = NULL;

	if (expected->config.sources.count) {
		balancer.destination = expected->config.sources.items[0].prefix;
		nexthops_route(host->netlink, &policy, &(struct nexthops){ &balancer, 1 }, NULL);
		link = links_find_index(&host->links, balancer.ifindex);
	}
	host->link = NULL;
	receiver_host_route(host, &expected->config);
	if (!link && host->gateways.count)
		link = links_find_index(&host->links, host->gateways.items[0].ifindex);
	array_for_each(other, &host->links)
		if ((!link || !link->ethernet) && other->ethernet && other->up)
			link = other;
	return link ?: links_find_index(&host->links, LOOPBACK_IFINDEX);
}

/* What is expected, less what the receiver has. */
static struct receiver_config receiver_lacks(const struct receiver *receiver,
					     const struct expectation *expected)
{
	struct receiver_config lacked = receiver_config_copy(&expected->config);

	if (!lacked.ports.count &&
	    (expected->forward == HB_FORWARD_GUE || expected->forward == HB_FORWARD_FOU))
		*array_push(&lacked.ports) = RECEIVER_PORT;
	receiver_config_remove(&lacked, &receiver->config);
	for (size_t i = lacked.sources.count; i-- > 0;)
		if (receiver_config_trusts(&receiver->config, &lacked.sources.items[i]))
			array_remove(&lacked.sources, &lacked.sources.items[i]);
	return lacked;
}

/* One receiver must have all that is expected. Or else the one on the likely device should. */
static void examine_coverage(const struct receiver_host *host, const struct expectation *expected,
			     json_t *findings)
{
	const struct receiver *nearest = NULL;
	struct receiver_config lacked;
	char *arguments;

	array_for_each(receiver, &host->others) {
		bool covers;

		if (!receiver_exists(receiver))
			continue;
		lacked = receiver_lacks(receiver, expected);
		covers = receiver_config_is_empty(&lacked);
		receiver_config_free(&lacked);
		if (covers && expected->config.sources.count &&
		    receiver->filter.ifindex != host->link->ifindex &&
		    !links_vrf(&host->links,
			       links_find_index(&host->links, receiver->filter.ifindex)))
			find(findings, "receiver", host->link->name,
			     mem_format("the route to the balancer is by this device, which has no "
					"receiver for it"),
			     .fix = mem_format(
				     "if its packets arrive here, move the receiver here"),
			     .note = true);
		if (covers)
			return;
		if (!nearest || receiver->filter.ifindex == host->link->ifindex)
			nearest = receiver;
	}
	if (!nearest)
		return;
	lacked = receiver_lacks(nearest, expected);
	arguments = receiver_arguments(&lacked);
	find(findings, "receiver", links_find_index(&host->links, nearest->filter.ifindex)->name,
	     mem_format("its receiver lacks%s", arguments),
	     .fix = mem_format("halbach receiver add --dev %s%s",
			       links_find_index(&host->links, nearest->filter.ifindex)->name,
			       arguments));
	free(arguments);
	receiver_config_free(&lacked);
}

static void find_no_receiver(const struct receiver_host *host, const struct expectation *expected,
			     json_t *findings)
{
	char *arguments = receiver_arguments(&expected->config);

	find(findings, "receiver", "this host",
	     mem_format("it has no receiver and no tunnel device, so nothing unwraps a balancer's "
			"packets%s",
			expected->forward ? "" : " (under l2 it needs none: say --forward l2)"),
	     .fix = mem_format("halbach receiver add --dev %s%s%s", host->link->name, arguments,
			       expected->config.sources.count ? "" : " --from BALANCER"));
	free(arguments);
}

static void examine_without_receiver(struct receiver_host *host, const struct expectation *expected,
				     json_t *findings)
{
	bool ipv4 = expected->config.vips.items[0].family == HB_IPV4;
	bool tunnelled = false;

	receiver_host_route(host, &expected->config);
	array_for_each(link, &host->links)
		tunnelled |= link->kind == LINK_TUNNEL && link->up;
	if (!tunnelled && expected->forward != HB_FORWARD_L2)
		find_no_receiver(host, expected, findings);
	examine_vips(host, &expected->config, findings);
	if (ipv4)
		examine_sysctls(host, findings);
	array_for_each(vip, &expected->config.vips)
		examine_default_route(host, vip, true, findings);
	array_for_each(link, &host->links)
		if (ipv4 && link->kind == LINK_TUNNEL && link->up)
			examine_tunnel_device(host, link, findings);
}

void doctor_examine_backend(struct receiver_host *host, const struct expectation *expected,
			    json_t *findings)
{
	bool received = false;

	array_for_each(receiver, &host->others) {
		if (receiver_exists(receiver))
			examine_receiver(host, receiver, expected, findings);
		received |= receiver_exists(receiver);
	}
	if (expected->config.vips.count) {
		host->link = arrival_link(host, expected);
		if (!received)
			examine_without_receiver(host, expected, findings);
		else if (expected->forward == HB_FORWARD_L2)
			examine_vips(host, &expected->config, findings);
		else
			examine_coverage(host, expected, findings);
	}
	doctor_examine_server(host, expected, findings);
}
