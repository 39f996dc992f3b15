// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What stops packets on a balancer. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/doctor/doctor.h"
#include "cli/doctor/firewall.h"
#include "cli/output.h"
#include "reasons.h"

#define IPV6_MIN_MTU 1280
#define RULES_SHOWN_MAX 5

struct exam {
	const struct receiver_host *host;
	json_t *findings;
	uint32_t mtu; /* the greatest that clients' packets arrive with */
};

static bool service_has_ipv6(const json_t *service)
{
	const json_t *vip;
	size_t i;

	json_array_foreach(json_object_get(service, "vips"), i, vip)
		if (strchr(json_string_value(vip), ':'))
			return true;
	return false;
}

/* Not for NAT, which adds no header and lowers the MSS by itself. */
static void examine_mtu(const struct exam *exam, const json_t *service, const json_t *backend,
			const struct link *link)
{
	const json_t *path = json_object_get(backend, "path");
	long long mtu = field_number(path, "mtu");

	if (json_is_true(json_object_get(path, "mtu_from_icmp")))
		find(exam->findings, "mtu", field_text(backend, "address"),
		     mem_format("a router on the way takes packets of only %lld bytes, before "
				"wrapping",
				mtu),
		     .fix = mem_format(
			     "raise that link's MTU, or give \"halbach receiver add\" its "
			     "--mtu on the backend"),
		     .note = mtu >= IPV6_MIN_MTU || !service_has_ipv6(service));
	else if (mtu < IPV6_MIN_MTU && service_has_ipv6(service))
		find(exam->findings, "mtu", link->name,
		     mem_format("%s leaves %lld bytes for a packet, and IPv6 needs %d",
				field_text(service, "forward"), mtu, IPV6_MIN_MTU),
		     .fix = mem_format("ip link set %s mtu %lld", link->name,
				       link->mtu + IPV6_MIN_MTU - mtu));
	else if (mtu < ETH_DATA_LEN && exam->mtu >= ETH_DATA_LEN)
		find(exam->findings, "mtu", link->name,
		     mem_format("%s leaves %lld bytes for a packet; longer ones depend on the "
				"backends' MSS clamp, or on ICMP",
				field_text(service, "forward"), mtu),
		     .fix = mem_format(
			     "if the network to the backends allows it: ip link set %s mtu %lld",
			     link->name, link->mtu + ETH_DATA_LEN - mtu),
		     .note = true);
}

/* Those that health checks go to: the first of each family. */
static void print_checked_vips(FILE *out, const json_t *service)
{
	bool printed[2] = { false, false };
	const json_t *vip;
	size_t i;

	json_array_foreach(json_object_get(service, "vips"), i, vip) {
		bool ipv6 = strchr(json_string_value(vip), ':');

		if (!printed[ipv6])
			fprintf(out, " --vip %s", json_string_value(vip));
		printed[ipv6] = true;
	}
}

static void print_checked_port(FILE *out, const json_t *service, const json_t *backend)
{
	const json_t *check = json_object_get(service, "check");
	const char *type = field_text(check, "type");
	char *ports = field_list(service, "ports");
	long long own = field_number(backend, "port") ?: field_number(service, "backend_port");
	long long port = field_number(check, "port") ?: own ?: strtoll(ports, NULL, 10);

	if (port && (field_is_nat(service) || strcmp(field_text(check, "via"), "direct") != 0))
		fprintf(out, " --port %lld", port);
	if (port && (!strcmp(type, "tcp") || !strcmp(type, "udp")))
		fprintf(out, " --protocol %s", type);
	free(ports);
}

/* The command that examines the backend for all that this service needs of it. */
static char *backend_doctor_command(const json_t *service, const json_t *backend)
{
	const char *address = field_text(backend, "address");
	long long tunnel_port = field_number(service, "tunnel_port");
	const json_t *source;
	char *command = NULL;
	size_t size;
	size_t i;
	FILE *out = open_memstream(&command, &size);

	if (!out)
		abort();
	fputs("on that backend: halbach doctor", out);
	if (!field_is_nat(service))
		print_checked_vips(out, service);
	print_checked_port(out, service, backend);
	fprintf(out, " --forward %s", field_text(service, "forward"));
	json_array_foreach(json_object_get(service, "sources"), i, source)
		if (!strchr(json_string_value(source), ':') == !strchr(address, ':'))
			fprintf(out, " --from %s", json_string_value(source));
	if (tunnel_port != RECEIVER_PORT && !field_is_nat(service))
		fprintf(out, " --tunnel-port %lld", tunnel_port);
	fputs("  # if it finds nothing, the server fails the check, or the network loses its "
	      "packets",
	      out);
	fclose(out);
	return command;
}

static void find_down(const struct exam *exam, const json_t *service, const json_t *backend)
{
	char *message = mem_format("it is down in %s: %s", field_text(service, "name"),
				   field_text(backend, "reason"));

	find_reported(exam->findings, "health", field_backend(backend).text, message,
		      backend_doctor_command(service, backend));
	free(message);
}

static void examine_backend(const struct exam *exam, const json_t *service, const json_t *backend)
{
	const json_t *path = json_object_get(backend, "path");
	const struct link *link = links_find(&exam->host->links, field_text(path, "interface"));
	const char *path_error = field_text(path, "obstacle");
	const char *address = field_text(backend, "address");

	if (*path_error && link)
		find(exam->findings, "next_hop", address, mem_format("%s", path_error),
		     .fix = mem_format(
			     "bring %s up on the link of %s; \"ping -I %s %s\" must answer",
			     field_text(path, "next_hop"), link->name, link->name,
			     field_text(path, "next_hop")));
	else if (*path_error)
		find_reported(exam->findings, "route", address, path_error,
			      mem_format("ip route replace %s via GATEWAY src ADDRESS", address));
	else if (!strcmp(field_text(backend, "state"), "down"))
		find_down(exam, service, backend);
	if (link && !*path_error && !field_is_nat(service))
		examine_mtu(exam, service, backend, link);
}

static void examine_service(const struct exam *exam, const json_t *service)
{
	const char *name = field_text(service, "name");
	const json_t *backend;
	bool served = false;
	bool failed = false;
	bool reached = false;
	size_t i;

	json_array_foreach(json_object_get(service, "backends"), i, backend) {
		examine_backend(exam, service, backend);
		served |= json_number_value(json_object_get(backend, "share")) > 0;
		reached |= field_number(backend, "packets") > 0;
		failed |= !strcmp(field_text(backend, "state"), "down") ||
			  *field_text(json_object_get(backend, "path"), "obstacle");
	}
	/* The lack of a primary is among the daemon's warnings, and no command here ends it. */
	failed |= json_is_true(json_object_get(service, "single_primary")) &&
		  json_is_true(json_object_get(service, "shortage"));
	if (!served && !failed)
		find(exam->findings, "service", name, mem_format("no backend takes new flows"),
		     .fix = mem_format("halbach backend %s %s ADDRESS", i ? "enable" : "add", name),
		     .note = !i);
	if (served && !reached)
		find(exam->findings, "idle", name,
		     mem_format("no client's packet has come for it yet"),
		     .fix = mem_format("if one should have, route its VIP to this balancer"),
		     .note = true);
	if (!strcmp(field_text(service, "handshakes"), "flood"))
		find(exam->findings, "flood", name,
		     mem_format("many handshakes do not complete, and nobody tries them again, as "
				"in a SYN flood"),
		     .fix = mem_format("keep net.ipv4.tcp_syncookies on at the backends"),
		     .note = true);
}

#define REASON(constant, name, meaning) { #name, meaning },

/* `status` warns of those that are the balancer's fault while they last. */
static void examine_recent(const struct exam *exam, const json_t *status)
{
	static const char *const reasons[][2] = { HB_DROPS(REASON) HB_EVENTS(REASON) };
	const json_t *recent = json_object_get(status, "recent");

	for (size_t i = 0; i < ARRAY_SIZE(reasons); i++)
		if (json_object_get(recent, reasons[i][0]))
			find(exam->findings, i < HB_DROP_COUNT ? "drops" : "frames", reasons[i][0],
			     mem_format("%s %lld s ago: %s",
					i < HB_DROP_COUNT ? "a packet was dropped" : "last seen",
					field_number(recent, reasons[i][0]), reasons[i][1]),
			     .fix = mem_format("%s",
					       i < HB_DROP_COUNT
						       ? "see whose they are: halbach capture "
							 "--drops --count 10 --output drops.pcapng"
						       : ""),
			     .note = true);
}

static void examine_firewall(const struct exam *exam, const json_t *announce)
{
	ARRAY(struct hb_addr) vips = { 0 };
	struct firewall firewall = { 0 };
	const json_t *vip;
	struct error never;
	size_t shown = 0;
	size_t i;

	json_array_foreach(json_object_get(announce, "vips"), i, vip)
		addr_parse(field_text(vip, "address"), array_push(&vips), &never);
	if (vips.count)
		firewall = firewall_read();
	array_for_each(line, &firewall) {
		const struct hb_addr *named = rule_find_address(*line, vips.items, vips.count);

		if (named && shown++ < RULES_SHOWN_MAX)
			find(exam->findings, "firewall", addr_text(named).text,
			     mem_format("XDP comes before the firewall, so this rule does not "
					"apply to its services: %.200s",
					*line),
			     .fix = mem_format(
				     "use allow, deny or rate_limit, or \"halbach block\""),
			     .note = true);
	}
	firewall_free(&firewall);
	free(vips.items);
}

void doctor_examine_balancer(const struct receiver_host *host, const json_t *status,
			     json_t *findings)
{
	const json_t *announce = json_object_get(status, "announce");
	struct exam exam = { host, findings, .mtu = 0 };
	const json_t *item;
	size_t i;

	if (!json_is_true(json_object_get(status, "running")))
		find(findings, "daemon", "halbachd",
		     mem_format("it is not running, so no backend is checked and no next hop is "
				"kept up"),
		     .fix = mem_format("systemctl start halbachd"));
	exam.mtu = doctor_examine_interfaces(host, status, findings);
	json_array_foreach(json_object_get(status, "services"), i, item) {
		examine_service(&exam, item);
		if (field_is_nat(item))
			doctor_examine_nat_service(host, status, item, findings);
	}
	doctor_examine_nat_sources(status, findings);
	doctor_examine_sync(status, findings);
	json_array_foreach(json_object_get(status, "warnings"), i, item)
		find_reported(findings, "status", "halbachd", json_string_value(item),
			      mem_format("%s", ""));
	if (json_is_true(json_object_get(announce, "withdrawn")))
		find(findings, "withdrawn", "halbachd",
		     mem_format("it is withdrawn, so clients are served only if another balancer "
				"has the VIPs"),
		     .fix = mem_format("halbach announce"), .note = true);
	examine_recent(&exam, status);
	examine_firewall(&exam, announce);
}
