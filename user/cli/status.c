// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/status.h"

#include <stdlib.h>
#include <string.h>

#include "cli/client.h"
#include "cli/output.h"
#include "dataplane/xdp/attach.h"
#include "dataplane/tc/detour_pair.h"

static bool some_have(const json_t *list, const char *key)
{
	const json_t *item;
	size_t i;

	json_array_foreach(list, i, item)
		if (json_object_get(item, key))
			return true;
	return false;
}

void print_backends(const json_t *backends, const char *indent, bool with_service)
{
	const bool with_peers = json_object_get(json_array_get(backends, 0), "peer_flows");
	const bool with_clients = some_have(backends, "persistent_clients");
	char *columns = mem_format("%sBACKEND STATE >SINCE >WEIGHT >SHARE >FLOWS %s%sREASON",
				   with_service ? "SERVICE " : "", with_peers ? ">AT-PEERS " : "",
				   with_clients ? ">CLIENTS " : "");
	struct grid grid = grid_begin(indent, columns);
	const json_t *backend;
	size_t i;

	json_array_foreach(backends, i, backend) {
		if (with_service)
			grid_cell(&grid, "%s", field_text(backend, "service"));
		grid_cell(&grid, "%s", field_backend(backend).text);
		grid_cell(&grid, "%s", field_text(backend, "state"));
		grid_cell(&grid, "%s", field_age(backend, "since").text);
		grid_cell(&grid, "%s%lld",
			  json_is_true(json_object_get(backend, "backup")) ? "backup " : "",
			  field_number(backend, "weight"));
		grid_cell(&grid, "%.1f%%",
			  100 * json_number_value(json_object_get(backend, "share")));
		grid_cell(&grid, "%lld", field_number(backend, "flows"));
		if (with_peers)
			grid_cell(&grid, "%lld", field_number(backend, "peer_flows"));
		if (with_clients)
			grid_cell(&grid, "%lld", field_number(backend, "persistent_clients"));
		grid_cell(&grid, "%s", field_text(backend, "reason"));
	}
	grid_finish(&grid);
	free(columns);
}

static void print_interfaces(const json_t *status)
{
	struct grid grid = grid_begin("", "INTERFACE STATE XDP NOTE");
	const json_t *interface;
	size_t i;

	json_array_foreach(json_object_get(status, "interfaces"), i, interface) {
		grid_cell(&grid, "%s", field_text(interface, "name"));
		grid_cell(&grid, "%s", field_text(interface, "state"));
		grid_cell(&grid, "%s%s", field_text(interface, "mode"),
			  json_is_true(json_object_get(interface, "shared")) ? ", shared" : "");
		grid_cell(&grid, "%s", field_text(interface, "reason"));
	}
	json_array_foreach(json_object_get(status, "exits"), i, interface) {
		grid_cell(&grid, "%s", json_string_value(interface));
		grid_cell(&grid, "exit");
		grid_cell(&grid, "native");
		grid_cell(&grid, "packets only leave by it");
	}
	grid_finish(&grid);
}

/* Counts one more part of a line, and gives what goes before it. */
static const char *part_begin(int *parts, const char *heading)
{
	return (*parts)++ ? "; " : heading;
}

/* Each of the two is a list, or its length, or an object that has that. */
static void print_access(const json_t *object, int *parts, const char *heading)
{
	static const char *const keys[] = { "allow", "deny" };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		const json_t *list = json_object_get(object, keys[i]);
		const long long count = json_integer_value(list) + field_number(list, "count") +
					(long long)json_array_size(list);

		if (count)
			printf("%s%s has %lld prefix%s", part_begin(parts, heading), keys[i], count,
			       count == 1 ? "" : "es");
	}
}

static void print_policies(const json_t *service)
{
	static const char *const settings[][2] = { { "balance", "hash" },
						   { "persist", "off" },
						   { "rate_limit", "off" } };
	int parts = 0;

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		if (strcmp(field_text(service, settings[i][0]), settings[i][1]) != 0)
			printf("%s%s %s", part_begin(&parts, "  "), settings[i][0],
			       field_text(service, settings[i][0]));
	if (json_is_true(json_object_get(service, "quic")))
		printf("%squic", part_begin(&parts, "  "));
	print_access(service, &parts, "  ");
	if (parts)
		putchar('\n');
}

static void print_clients(const json_t *clients)
{
	static const char *const tables[][2] = { { "persistent", "persistent" },
						 { "quic_ids", "QUIC ids" } };
	const char *heading = "clients: ";
	int parts = 0;

	if (field_number(clients, "blocks"))
		printf("%s%lld blocked (see \"halbach block list\")", part_begin(&parts, heading),
		       field_number(clients, "blocks"));
	print_access(clients, &parts, heading);
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		const json_t *table = json_object_get(clients, tables[i][0]);

		if (json_is_object(table))
			printf("%s%lld %s, rated for %lld", part_begin(&parts, heading),
			       field_number(table, "count"), tables[i][1],
			       field_number(table, "capacity"));
	}
	if (parts)
		putchar('\n');
}

static void print_service(const json_t *service)
{
	const json_t *backends = json_object_get(service, "backends");
	const char *proxy = field_text(service, "proxy_protocol");
	bool proxied = *proxy == 'v';
	char *protocols = field_list(service, "protocols");
	char *ports = field_list(service, "ports");
	char *vips = field_list(service, "vips");

	printf("\nservice %s: %s; %s port %s; by %s%s%s%s%s; check %s; fingerprint %s\n",
	       field_text(service, "name"), vips, protocols, ports, field_text(service, "forward"),
	       proxied ? " with PROXY " : "", proxied ? proxy : "",
	       json_is_true(json_object_get(service, "second_chance")) ? " with second chance" : "",
	       json_is_true(json_object_get(service, "single_primary")) ? " to a single primary"
									: "",
	       field_text(json_object_get(service, "check"), "type"),
	       field_text(service, "fingerprint"));
	print_policies(service);
	if (json_array_size(backends))
		print_backends(backends, "  ", false);
	else
		printf("  no backends; add one with: halbach backend add %s ADDRESS\n",
		       field_text(service, "name"));
	free(protocols);
	free(ports);
	free(vips);
}

void print_readiness(const json_t *readiness)
{
	const char *reason = field_text(readiness, "reason");
	const json_t *vip;
	size_t i;

	printf("ready: %s%s", *reason ? "no: " : "yes", reason);
	if (field_number(readiness, "table"))
		printf("; routes go in table %lld", field_number(readiness, "table"));
	putchar('\n');
	json_array_foreach(json_object_get(readiness, "vips"), i, vip)
		if (*field_text(vip, "reason") &&
		    !json_is_true(json_object_get(readiness, "withdrawn")))
			printf("  %s: %s\n", field_text(vip, "address"), field_text(vip, "reason"));
}

static void print_offloads(const json_t *status)
{
	const char *device;
	json_t *names;

	json_object_foreach(json_object_get(status, "offloads_off"), device, names)
		printf("%s: %s turned off until the program is detached\n", device,
		       json_string_value(names));
}

/* One line for all the VIPs of which the same is to be said. Warnings tell of the rest. */
static void print_on_link(const json_t *status)
{
	json_t *groups = json_object();
	const char *text;
	json_t *item;
	size_t i;

	json_array_foreach(json_object_get(status, "on_link"), i, item) {
		const char *state = field_text(item, "state");
		const char *other = field_text(item, "other");
		char *said;

		if (strcmp(state, "answering") != 0 && (strcmp(state, "standby") != 0 || !*other))
			continue;
		said = !strcmp(state, "answering")
			       ? mem_format("this balancer answers ARP")
			       : mem_format("standing by; the balancer %s answers ARP", other);
		if (!json_object_get(groups, said))
			json_object_set_new(groups, said, json_array());
		json_array_append(json_object_get(groups, said), json_object_get(item, "address"));
		free(said);
	}
	json_object_foreach(groups, text, item) {
		printf("on-link: %s for %s", text, json_string_value(json_array_get(item, 0)));
		if (json_array_size(item) > 1)
			printf(" and %zu more", json_array_size(item) - 1);
		putchar('\n');
	}
	json_decref(groups);
}

static long long backends_sum(const json_t *status, const char *key)
{
	const json_t *service;
	const json_t *backend;
	long long sum = 0;
	size_t i;
	size_t j;

	json_array_foreach(json_object_get(status, "services"), i, service)
		json_array_foreach(json_object_get(service, "backends"), j, backend)
			sum += field_number(backend, key);
	return sum;
}

static void print_nat(const json_t *status)
{
	const json_t *nat = json_object_get(status, "nat");
	const json_t *source;
	size_t i;

	if (!json_is_object(nat))
		return;
	printf("NAT: %lld sessions, rated for %lld; %lld packets and %lld bytes of replies",
	       field_number(nat, "sessions"), field_number(nat, "capacity"),
	       backends_sum(status, "reply_packets"), backends_sum(status, "reply_bytes"));
	json_array_foreach(json_object_get(nat, "sources"), i, source)
		printf("%s%s", i ? ", " : "; from ", field_text(source, "address"));
	putchar('\n');
}

static void print_sync(const json_t *sync)
{
	const json_t *peer;
	struct grid grid;
	size_t i;

	if (!json_is_object(sync))
		return;
	printf("sync: %lld open flows are known from peers; TCP port %lld\n",
	       field_number(sync, "peer_flows"), field_number(sync, "port"));
	grid = grid_begin("  ", "PEER STATE >SINCE >LAG SERVICES");
	json_array_foreach(json_object_get(sync, "peers"), i, peer) {
		const long long lag_ms = field_number(peer, "lag_ms");
		char *differing = field_list(peer, "differing");

		grid_cell(&grid, "%s", field_text(peer, "address"));
		grid_cell(&grid, "%s", field_text(peer, "state"));
		grid_cell(&grid, "%s", field_age(peer, "since").text);
		grid_cell(&grid, "%s",
			  duration_text(lag_ms < 1000 ? lag_ms : lag_ms / 1000 * 1000).text);
		if (*differing)
			grid_cell(&grid, "differ in %s", differing);
		else
			grid_cell(&grid, "%s",
				  strcmp(field_text(peer, "state"), "synced") ? "" : "agree");
		free(differing);
	}
	grid_finish(&grid);
}

static void print_status(const json_t *status)
{
	const json_t *services = json_object_get(status, "services");
	const json_t *config = json_object_get(status, "config");
	const json_t *flows = json_object_get(status, "flows");
	const json_t *item;
	size_t i;

	print_interfaces(status);
	print_offloads(status);
	print_on_link(status);
	printf("\nflows: %lld tracked, rated for %lld%s\n", field_number(flows, "tracked"),
	       field_number(flows, "capacity"),
	       json_is_true(json_object_get(flows, "resizing"))
		       ? "; flows are still moving over from the table before"
		       : "");
	print_nat(status);
	print_clients(json_object_get(status, "clients"));
	print_sync(json_object_get(status, "sync"));
	if (*field_text(status, "failover"))
		printf("no sync: %s\n", field_text(status, "failover"));
	print_readiness(json_object_get(status, "announce"));
	printf("configuration: %s%s\n",
	       *field_text(config, "file") ? field_text(config, "file") : "no file",
	       json_is_true(json_object_get(config, "overlay"))
		       ? ", plus changes made by command (see \"halbach config diff\")"
		       : "");
	if (*field_text(config, "error"))
		printf("warning: running the last good configuration: %s\n",
		       field_text(config, "error"));
	json_array_foreach(json_object_get(status, "warnings"), i, item)
		printf("warning: %s\n", json_string_value(item));
	json_array_foreach(services, i, item)
		print_service(item);
	if (!json_array_size(services))
		puts("\nno services; add one with: halbach service add NAME --vip ADDRESS --port "
		     "PORT");
}

static void print_status_without_daemon(const json_t *status)
{
	if (!json_array_size(json_object_get(status, "interfaces"))) {
		puts("No Halbach program is attached, so nothing is being forwarded.");
		return;
	}
	puts(json_is_true(json_object_get(status, "forwarding"))
		     ? "The program is still forwarding, with the last tables it was given.\n"
		     : "The program is attached, but is not forwarding.\n");
	print_interfaces(status);
}

static int status_add_link(json_t *status, const struct link *link, struct error *err)
{
	struct attached_prog attached;

	if (attach_inspect(link, &attached, err))
		return -1;
	if (attached.kind <= ATTACHED_EGRESS)
		return 0;
	if (attached.kind != ATTACHED_BLANK)
		json_object_set_new(status, "forwarding", json_true());
	json_array_append_new(json_object_get(status, "interfaces"),
			      json_pack("{ss ss ss si ss}", "name", link->name, "state", "attached",
					"mode", xdp_mode_name(link->xdp_mode), "program",
					attached.program, "reason",
					attached.kind == ATTACHED_BLANK
						? "not configured yet: it passes everything"
						: ""));
	return 0;
}

json_t *status_without_daemon(struct invocation *call)
{
	json_t *status =
		json_pack("{sb sb s[]}", "running", false, "forwarding", false, "interfaces");
	struct links links = { 0 };
	struct error err;
	struct netlink *netlink = netlink_open(&err);
	int result = netlink ? links_read(netlink, &links, &err) : -1;

	for (size_t i = 0; i < links.count && !result; i++)
		if (detour_pair_number(&links, &links.items[i]) < 0)
			result = status_add_link(status, &links.items[i], &err);
	free(links.items);
	netlink_close(netlink);
	if (!result)
		return status;
	error_format_prefix(&err, "%s", call->err.text);
	call->err = err;
	json_decref(status);
	return NULL;
}

static enum exit_status status_run(struct invocation *call)
{
	bool absent = false;
	json_t *status = client_call(call, (struct api_call){ "GET", "status", .absent = &absent });

	if (!absent)
		return client_show(call, status, print_status);
	client_show(call, status_without_daemon(call), print_status_without_daemon);
	return EXIT_FAILED;
}

const struct command status_commands[] = {
	{ "status", "", "Show interfaces, services and backends", .run = status_run },
	{ 0 },
};
