// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What stops packets on a backend. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cli/doctor/doctor.h"
#include "net/nexthop.h"
#include "net/sysctl.h"
#include "receiver/sysctls.h"
#include "receiver/systemd_unit.h"

#define RECENT_MS (INT64_C(5) * 60 * 1000)

static void examine_vips(const struct receiver_host *host, const struct receiver_config *config,
			 json_t *findings)
{
	array_for_each(vip, &config->vips) {
		struct short_text text = addr_text(vip);
		bool present = false;

		array_for_each(address, &host->addresses)
			present |= addr_equal(&address->addr, vip);
		if (!present)
			finding_add(findings,
				    (struct finding){ "vip", text.text,
						      mem_format("this host lacks the VIP, so it "
								 "discards packets for it"),
						      .fix = mem_format("ip address add %s dev lo",
									text.text) });
	}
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
	char *arguments;

	if (!address.family)
		return;
	arguments = receiver_arguments(host->link->name, &receiver->config);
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
			.fix = mem_format("halbach%s --%s %s", arguments, source ? "from" : "vip",
					  text.text) });
	free(arguments);
}

static void examine_clamps(const struct receiver_host *host, const struct receiver *receiver,
			   json_t *findings)
{
	struct links links = receiver_host_reply_links(host, &receiver->config);
	char *arguments = receiver_arguments(host->link->name, &receiver->config);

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

static void examine_receiver(struct receiver_host *host, const struct receiver *receiver,
			     json_t *findings)
{
	host->link = links_find_index(&host->links, receiver->filter.ifindex);
	examine_vips(host, &receiver->config, findings);
	if (receiver->config.vips.items[0].family == HB_IPV4)
		examine_sysctls(host, findings);
	examine_clamps(host, receiver, findings);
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

void doctor_examine_backend(struct receiver_host *host, const struct receiver_config *vips,
			    json_t *findings)
{
	bool received = false;
	struct nexthops gateways;

	array_for_each(receiver, &host->others) {
		if (receiver_exists(receiver))
			examine_receiver(host, receiver, findings);
		received |= receiver_exists(receiver);
	}
	examine_vips(host, vips, findings);
	if (received || vips->vips.items[0].family != HB_IPV4)
		return;
	gateways = nexthops_of_default_route(host->netlink, HB_IPV4);
	host->link = links_find_index(&host->links, gateways.count ? gateways.items[0].ifindex
								   : LOOPBACK_IFINDEX);
	free(gateways.items);
	examine_sysctls(host, findings);
	array_for_each(link, &host->links)
		if (link->kind == LINK_TUNNEL && link->up)
			examine_tunnel_device(host, link, findings);
}
