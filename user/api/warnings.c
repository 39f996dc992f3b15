// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "api/warnings.h"

#include <stdlib.h>
#include <sys/param.h>

#include "api/warnings_nat.h"
#include "api/warnings_replies.h"
#include "api/warnings_sync.h"

#define VIPS_SHOWN_MAX 8
#define REFUSAL_MEMORY_MS 60000
#define DROP_MEMORY_MS 10000
#define RECENT_MS (INT64_C(5) * 60 * 1000)

#define REASON(constant, name, meaning) { #name, meaning },

static const struct reason {
	const char *name;
	const char *meaning;
} drops[] = { HB_DROPS(REASON) }, events[] = { HB_EVENTS(REASON) };

/* Of the drops that are the balancer's fault, and not their sender's. */
static const char *const drop_remedies[HB_DROP_COUNT] = {
	[HB_DROP_NO_BACKEND] = "add or enable a backend of the service that \"halbach capture "
			       "--drops\" names",
	[HB_DROP_REJECTED] = "repair, add or enable a backend of the service that \"halbach "
			     "capture --drops\" names",
	[HB_DROP_NO_ROUTE] =
		"give this host a route to the backend that \"halbach capture --drops\" "
		"names",
	[HB_DROP_SLOW_PATH_FULL] = "raise the MTU towards the backends, so that fewer packets are "
				   "cut into fragments",
	[HB_DROP_NO_HEADROOM] = "set xdp.mode to auto or generic, then: halbach reload",
};

bool warnings_have_refusals(const struct snapshot *snapshot)
{
	return rose_within(snapshot->rises.events_ms[HB_EVENT_FLOWS_REFUSED], REFUSAL_MEMORY_MS);
}

static void warnings_add_flows(json_t *lines, const struct snapshot *snapshot)
{
	uint32_t capacity = inspect_capacity(snapshot->dataplane).flows;

	if (warnings_have_refusals(snapshot))
		json_array_append_new(
			lines, json_string("the flow table has had no room for some flows in "
					   "the last minute, so a change of backends may "
					   "break them; raise flows in the configuration"));
	else if (snapshot->flow_counts->established > capacity)
		json_array_append_new(
			lines, json_sprintf("more flows are established than the %u that the "
					    "flow table is rated for; raise flows in the "
					    "configuration",
					    capacity));
}

static void warnings_add_affinities(json_t *lines, const struct snapshot *snapshot)
{
	if (rose_within(snapshot->rises.events_ms[HB_EVENT_CLIENTS_REFUSED], REFUSAL_MEMORY_MS))
		json_array_append_new(
			lines, json_string("some persistent clients have found no room in the "
					   "last minute, so a change of backends may move "
					   "them; raise persist_clients in the configuration"));
	if (rose_within(snapshot->rises.events_ms[HB_EVENT_QUIC_IDS_REFUSED], REFUSAL_MEMORY_MS))
		json_array_append_new(
			lines, json_string("some QUIC connection ids have found no room in the "
					   "last minute, so a change of address may break "
					   "them; raise quic_ids in the configuration"));
}

/* Any of them may be the one that fails, but a warning must stay readable. */
static char *vip_flags(const struct service *service)
{
	char *flags = mem_format("%s", "");

	for (size_t i = 0; i < MIN(service->vips.count, VIPS_SHOWN_MAX); i++) {
		char *before = flags;

		flags = mem_format("%s --vip %s", before, addr_text(&service->vips.items[i]).text);
		free(before);
	}
	return flags;
}

/* The caller frees it. */
static char *handshakes_remedy(const struct service *service, const struct hb_backend_key *key)
{
	struct short_text host = addr_text(&key->address);
	char *remedy;
	char *flags;

	if (hb_forward_is_nat(service->forward))
		return nat_replies_remedy(service, key, true);
	flags = vip_flags(service);
	remedy = mem_format("run \"halbach doctor%s%s\" on %s, and have routers and switches let "
			    "backends send from the VIP (uRPF, anti-spoofing)",
			    flags, service->forward == HB_FORWARD_L2 ? " --forward l2" : "",
			    host.text);
	free(flags);
	return remedy;
}

static void warnings_add_handshakes(json_t *lines, const struct snapshot *snapshot)
{
	array_for_each(trouble, snapshot->handshakes) {
		const struct applied_service *service =
			applied_services_find(&snapshot->applied->services, trouble->service);
		char *remedy;

		if (!service || trouble->flood)
			continue;
		remedy = handshakes_remedy(service->config, &trouble->backend);
		json_array_append_new(
			lines,
			json_sprintf(
				"%s: %u TCP handshakes do not complete, at %u of %zu backends, so "
				"clients' packets or the replies to them are being lost; %s",
				trouble->service, trouble->stalled, trouble->backends,
				service->backends.count, remedy));
		free(remedy);
	}
}

static bool some_service_rejects(const struct plan *plan)
{
	array_for_each(service, &plan->services) {
		bool rejects = service->head.flags & HB_SERVICE_REJECTS;

		array_for_each(backend, &service->backends)
			rejects &= !backend->weight;
		if (rejects)
			return true;
	}
	return false;
}

static bool drop_goes_on(const struct snapshot *snapshot, enum hb_drop drop)
{
	return rose_within(snapshot->rises.drops_ms[drop], DROP_MEMORY_MS) &&
	       (drop != HB_DROP_REJECTED || some_service_rejects(&snapshot->applied->plan));
}

static void warnings_add_drops(json_t *lines, const struct snapshot *snapshot)
{
	for (size_t i = 0; i < HB_DROP_COUNT; i++)
		if (drop_remedies[i] && drop_goes_on(snapshot, (enum hb_drop)i))
			json_array_append_new(
				lines,
				json_sprintf("packets are being dropped as %s: %s; %s",
					     drops[i].name, drops[i].meaning, drop_remedies[i]));
}

json_t *warnings_describe(const struct snapshot *snapshot)
{
	json_t *lines = json_array();
	const char *line;
	json_t *general;

	json_object_foreach(snapshot->applied->problems, line, general)
		if (json_is_true(general))
			json_array_append_new(lines, json_string(line));
	if (*snapshot->metrics_error.text)
		json_array_append_new(lines, json_string(snapshot->metrics_error.text));
	warnings_add_flows(lines, snapshot);
	warnings_add_affinities(lines, snapshot);
	warnings_add_drops(lines, snapshot);
	warnings_add_nat_silence(lines, snapshot);
	warnings_add_nat_sources(lines, snapshot);
	warnings_add_nat_ports(lines, snapshot, drop_goes_on(snapshot, HB_DROP_NAT_PORTS_FULL));
	warnings_add_nat_sessions(lines, snapshot,
				  drop_goes_on(snapshot, HB_DROP_NAT_SESSIONS_FULL));
	warnings_add_handshakes(lines, snapshot);
	warnings_add_sync(lines, snapshot);
	return lines;
}

static void recent_add(json_t *recent, const struct reason *reason, int64_t rose_ms)
{
	if (rose_within(rose_ms, RECENT_MS))
		json_object_set_new(recent, reason->name,
				    json_integer((clock_ms() - rose_ms) / 1000));
}

json_t *recent_describe(const struct snapshot *snapshot)
{
	static const enum hb_event troubling[] = { HB_EVENT_OTHER_MAC, HB_EVENT_HOPS_CUT };
	json_t *recent = json_object();

	for (size_t i = 0; i < HB_DROP_COUNT; i++)
		recent_add(recent, &drops[i], snapshot->rises.drops_ms[i]);
	for (size_t i = 0; i < ARRAY_SIZE(troubling); i++)
		recent_add(recent, &events[troubling[i]], snapshot->rises.events_ms[troubling[i]]);
	return recent;
}

const char *handshakes_state(const struct snapshot *snapshot, const char *service)
{
	const struct handshake_trouble *trouble =
		array_search(snapshot->handshakes, service, text_order);

	if (!trouble)
		return "ok";
	return trouble->flood ? "flood" : "failing";
}
