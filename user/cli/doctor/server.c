// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What stops a packet on a backend once it has been unwrapped. */
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cli/doctor/doctor.h"
#include "cli/doctor/firewall.h"
#include "net/listeners.h"

#define RULES_SHOWN_MAX 5
#define PORTS_SHOWN_MAX 8

static void examine_firewall(const struct firewall *firewall, const struct receiver_config *served,
			     const struct expectation *expected, json_t *findings)
{
	static const char *const refusals[] = { "drop", "reject", NULL };
	static const char *const policies[] = { ":INPUT", "input", NULL };
	uint32_t port = expected->port;
	char number[sizeof("65535")];
	size_t shown = 0;

	snprintf(number, sizeof(number), "%u", (uint16_t)port);
	array_for_each(line, firewall) {
		if (!rule_has_word(*line, refusals) ||
		    !(rule_find_address(*line, served->vips.items, served->vips.count) ||
		      (port && rule_has_word(*line, (const char *const[]){ number, NULL })) ||
		      rule_has_word(*line, policies)) ||
		    shown++ >= RULES_SHOWN_MAX)
			continue;
		find(findings, "firewall", "this host",
		     mem_format("its firewall may refuse clients' packets, or the replies: %.200s",
				*line),
		     .fix = mem_format("accept the service's port%s, from clients and balancers",
				       hb_forward_is_nat(expected->forward) ? "" : " on the VIP"),
		     .note = true);
	}
}

static bool firewall_translates(const struct firewall *firewall)
{
	static const char *const targets[] = { "dnat", "redirect", "tproxy", NULL };

	array_for_each(line, firewall)
		if (rule_has_word(*line, targets))
			return true;
	return false;
}

static bool listener_has_port(const struct listener *listener, const struct expectation *expected)
{
	return !expected->port || listener->port == expected->port;
}

static bool vip_has_listener(const struct listeners *listeners, const struct hb_addr *vip,
			     const struct expectation *expected)
{
	array_for_each(listener, listeners)
		if (listener_has_port(listener, expected) && listener_takes(listener, vip))
			return true;
	return false;
}

static void find_no_listener(const struct listeners *listeners, const struct hb_addr *vip,
			     const struct expectation *expected, bool translated, json_t *findings)
{
	struct short_text wanted =
		expected->port ? endpoint_text(vip, expected->port) : addr_text(vip);
	struct short_text other = { "" };

	array_for_each(listener, listeners)
		if (expected->port && listener_has_port(listener, expected))
			other = endpoint_text(&listener->address, listener->port);
	find(findings, "listener", wanted.text,
	     mem_format("nothing listens there%s%s%s", *other.text ? ", only on " : "", other.text,
			translated ? ", unless the firewall's NAT takes it elsewhere" : ""),
	     .fix = mem_format(
		     "start the server, and have it listen on %s or on the wildcard address",
		     hb_forward_is_nat(expected->forward) ? "this host's address" : "the VIP"),
	     .note = translated);
}

static void note_ports(const struct listeners *listeners, const struct receiver_config *served,
		       bool nat, json_t *findings)
{
	ARRAY(uint16_t) ports = { 0 };
	struct short_text list = { "" };

	array_for_each(listener, listeners)
		array_for_each(vip, &served->vips)
			if (ports.count <= PORTS_SHOWN_MAX && listener_takes(listener, vip))
				(void)array_intern(&ports, &listener->port);
	for (size_t i = 0; i < MIN(ports.count, PORTS_SHOWN_MAX); i++)
		snprintf(list.text + strlen(list.text), sizeof(list.text) - strlen(list.text),
			 " %u", ports.items[i]);
	find(findings, "listener", "this host",
	     mem_format("its %s have servers on these ports:%s%s", nat ? "addresses" : "VIPs",
			list.text, ports.count > PORTS_SHOWN_MAX ? " and others" : ""),
	     .fix = mem_format("if the service's is not among them, start its server"),
	     .note = true);
	free(ports.items);
}

/* With no port to look for, or under NAT, one server for any address will do. */
static void examine_listeners(const struct receiver_config *served,
			      const struct expectation *expected, bool translated, json_t *findings)
{
	struct listeners listeners = { 0 };
	struct error ignored;
	bool nat = hb_forward_is_nat(expected->forward);
	bool each = expected->port && !nat;
	size_t heard = 0;
	bool known = (expected->protocol == IPPROTO_UDP ||
		      !listeners_read(&listeners, IPPROTO_TCP, &ignored)) &&
		     (expected->protocol == IPPROTO_TCP ||
		      !listeners_read(&listeners, IPPROTO_UDP, &ignored));

	array_for_each(vip, &served->vips) {
		if (vip_has_listener(&listeners, vip, expected))
			heard++;
		else if (known && each)
			find_no_listener(&listeners, vip, expected, translated, findings);
	}
	if (known && !heard && !each)
		find_no_listener(&listeners, served->vips.items, expected, translated, findings);
	else if (known && !expected->port)
		note_ports(&listeners, served, nat, findings);
	free(listeners.items);
}

void doctor_examine_server(const struct receiver_host *host, const struct expectation *expected,
			   json_t *findings)
{
	struct receiver_config served = receiver_config_copy(&expected->config);
	struct firewall firewall = firewall_read();

	array_for_each(receiver, &host->others)
		if (!expected->config.vips.count)
			receiver_config_add(&served, &receiver->config);
	examine_firewall(&firewall, &served, expected, findings);
	examine_listeners(&served, expected, firewall_translates(&firewall), findings);
	firewall_free(&firewall);
	receiver_config_free(&served);
}
