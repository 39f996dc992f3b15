// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "api/explain.h"

#define say(lines, ...) json_array_append_new(lines, json_sprintf(__VA_ARGS__))

static void explain_tracking(json_t *lines, const struct service *service, bool tcp,
			     const struct flow_choice *choice)
{
	if (choice->tracked)
		say(lines,
		    "the flow table has the flow on %s, %s and idle for under %s; that comes "
		    "before the table",
		    backend_key_text(&choice->backend).text, choice->closed ? "closed" : "open",
		    duration_text(choice->idle_ms + HB_TICK_MS).text);
	else if (service->tracking == TRACKING_ON || (tcp && service->tracking == TRACKING_TCP))
		say(lines, "the flow table has no live entry for it, so the table decides");
	else
		say(lines, "the service does not track such flows, so the table decides");
}

static void explain_session(json_t *lines, const struct session_view *session)
{
	say(lines, "it has a NAT session, %s and idle for under %s; that comes before the table",
	    session->state, duration_text(session->idle_ms / 1000 * 1000 + HB_TICK_MS).text);
	say(lines, "the backend sees it as from %s to %s",
	    endpoint_text(&session->source, session->source_port).text,
	    endpoint_text(&session->backend.address, session->backend_port).text);
}

static void explain_no_session(json_t *lines, const struct applied_backend *backend, bool tcp,
			       uint16_t vip_port)
{
	say(lines, "it has no NAT session, so the table decides%s",
	    tcp ? "; only a SYN opens one" : "");
	if (backend)
		say(lines, "a new session would go to %s, from %s",
		    endpoint_text(&backend->key.address, backend->state->port ?: vip_port).text,
		    backend->service->forward == HB_FORWARD_NAT &&
				    !(backend->planned->path.flags & HB_PATH_TO_HOST)
			    ? "a source address of this host"
			    : "the client's address");
}

static void explain_path(json_t *lines, const struct net_snapshot *net,
			 const struct applied_backend *backend)
{
	const char *status = applied_backend_state_name(backend);
	const char *drop_reason = applied_backend_drop_reason(backend);
	struct short_text name = backend_key_text(&backend->key);
	const struct plan_backend *planned = backend->planned;

	if (drop_reason)
		say(lines, "%s is %s, but its packets are dropped: %s", name.text, status,
		    drop_reason);
	else if (planned->path.forward == HB_FORWARD_LOCAL)
		say(lines, "%s is %s, and is this host", name.text, status);
	else if (planned->path.flags & HB_PATH_TO_HOST)
		say(lines, "%s is %s, and is this host; packets go by %s, through the detour",
		    name.text, status, forward_names[backend->service->forward]);
	else
		say(lines, "%s is %s; packets of up to %u bytes go by %s, %sout of %s to %s%s",
		    name.text, status, planned->live_path.mtu,
		    forward_names[backend->service->forward],
		    planned->path.flags & HB_PATH_DETOUR ? "through the detour and " : "",
		    links_find_index(&net->links, planned->path.device)->name,
		    addr_text(&net_snapshot_nexthop(net, &backend->key.address)->via).text,
		    planned->path.ecmp_group ? " or another next hop" : "");
}

static void explain_table(json_t *lines, const struct service *service,
			  const struct flow_choice *choice)
{
	say(lines, "the %s hashes to slot %u of %u, which %s gives to %s",
	    service->hash == HASH_SOURCE ? "source address" : "5-tuple", choice->slot,
	    service->table_size, table_algorithm_names[service->method.algorithm],
	    choice->by_table.address.family ? backend_key_text(&choice->by_table).text
					    : "no backend");
}

json_t *explain_choice(const struct applied_state *applied, const char *name, bool tcp,
		       uint16_t vip_port, const struct flow_choice *choice,
		       const struct ruling *ruling)
{
	const struct applied_service *found = applied_services_find(&applied->services, name);
	const struct applied_backend *backend =
		applied_service_find(found, ruling->reason ? &ruling->backend : &choice->backend);
	const struct service *service = found->config;
	json_t *lines = json_array();

	say(lines, "service %s has that VIP, protocol and port", service->name);
	json_array_extend(lines, ruling->lines);
	if (ruling->reason) {
		if (backend)
			explain_path(lines, &applied->net, backend);
		return lines;
	}
	explain_table(lines, service, choice);
	if (choice->session.state)
		explain_session(lines, &choice->session);
	else if (hb_forward_is_nat(service->forward))
		explain_no_session(lines, backend, tcp, vip_port);
	else
		explain_tracking(lines, service, tcp, choice);
	if (choice->tracked && choice->foreign)
		say(lines, "a peer has told of it, and none of its packets has come here since");
	if (backend)
		explain_path(lines, &applied->net, backend);
	if (!choice->by_table.address.family && service->on_shortage == ON_SHORTAGE_REJECT)
		say(lines, "under on_shortage: reject, a new flow gets %s",
		    tcp ? "a reset" : "a port unreachable");
	for (size_t i = 0; tcp && i < choice->hop_count; i++)
		say(lines, "hop %zu: if the connection is not there, %s gets the packet", i + 1,
		    backend_key_text(&choice->hops[i]).text);
	return lines;
}
