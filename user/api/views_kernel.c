// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Views that read the kernel's maps: a service's table, and where a flow goes. */
#include "api/views.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "api/explain.h"

static json_t *backend_json(const struct hb_backend_key *key)
{
	return key->address.family ? json_string(backend_key_text(key).text) : json_null();
}

/* Slots of one backend share one string: a table may have a million of them. */
static json_t *slots_describe(const struct table_copy *table, const struct applied_service *service)
{
	json_t *names = json_array();
	json_t *slots = json_array();

	array_for_each(backend, &service->backends)
		json_array_append_new(names, backend_json(&backend->key));
	for (uint32_t slot = 0; slot < table->size; slot++) {
		const struct applied_backend *backend =
			applied_service_find(service, &table->slots[slot]);

		json_array_append_new(slots,
				      backend ? json_incref(json_array_get(
							names, backend - service->backends.items))
					      : backend_json(&table->slots[slot]));
	}
	json_decref(names);
	return slots;
}

static json_t *view_fail_inspection(struct view *view, int result)
{
	if (result == INSPECT_GONE)
		view->status = STATUS_NOT_FOUND;
	return NULL;
}

json_t *view_table(struct view *view)
{
	const struct applied_service *service = view_find_service(view);
	struct table_copy table;
	json_t *reply;
	int result;

	if (!service)
		return NULL;
	result = inspect_table(view->snapshot->dataplane, service->planned->id, &table, view->err);
	if (result)
		return view_fail_inspection(view, result);
	reply = json_pack("{ss so si so}", "service", view_argument(view, "service"), "fingerprint",
			  view_fingerprint(table.fingerprint), "size", table.size, "slots",
			  slots_describe(&table, service));
	free(table.slots);
	return reply;
}

struct question {
	struct hb_addr source;
	struct hb_addr destination;
	uint16_t ports[2];
	uint8_t protocol;
	struct hb_affinity_key connection_id;
};

static int question_read_id(const struct view *view, struct hb_affinity_key *id)
{
	const char *text = view_argument(view, "connection_id");
	const int length =
		text ? hex_parse(text, (uint8_t *)id->word, sizeof(id->word), view->err) : 0;

	id->length = length;
	return length < 0 ? error_prefix(view->err, "connection id") : 0;
}

static int question_read(const struct view *view, struct question *question)
{
	const char *protocol = view_argument(view, "protocol") ?: "";

	if (strcasecmp(protocol, "tcp") != 0 && strcasecmp(protocol, "udp") != 0)
		return error_set(view->err, "the protocol \"%.64s\" is not tcp or udp", protocol);
	question->protocol = strcasecmp(protocol, "tcp") ? IPPROTO_UDP : IPPROTO_TCP;
	if (addr_parse_endpoint(view_argument(view, "from") ?: "", &question->source,
				&question->ports[0], view->err) ||
	    addr_parse_endpoint(view_argument(view, "to") ?: "", &question->destination,
				&question->ports[1], view->err))
		return -1;
	if (question->source.family != question->destination.family)
		return error_set(view->err, "the two addresses are not of one family");
	return question_read_id(view, &question->connection_id);
}

static struct hb_tuple question_tuple(const struct question *question)
{
	return (struct hb_tuple){
		.source = question->source.word,
		.destination = question->destination.word,
		.ports = htons(question->ports[0]) | (uint32_t)htons(question->ports[1]) << 16,
		.protocol = question->protocol,
		.ipv6 = question->source.family == HB_IPV6,
	};
}

static const struct plan_service *question_service(struct view *view, const struct plan *plan,
						   const struct question *question)
{
	const struct hb_tuple tuple = question_tuple(question);
	uint32_t id = inspect_service(view->snapshot->dataplane, &tuple);

	array_for_each(service, &plan->services)
		if (service->id == id)
			return service;
	return NULL;
}

static int question_rule(struct view *view, const struct question *question,
			 const struct plan_service *service, const struct flow_choice *choice,
			 struct ruling *ruling)
{
	const struct hb_backend_key none = { 0 };
	const struct policy_question asked = {
		service,	  question->source,
		choice->by_table, choice->tracked ? choice->backend : none,
		choice->hash,	  question->connection_id
	};
	const struct model *model = view->snapshot->applied->model;
	struct policy_answer answer;

	if (inspect_policies(view->snapshot->dataplane, &asked, &answer, view->err))
		return -1;
	*ruling = policies_rule(
		&(struct policy_case){ model, config_find(&model->running, service->name), &asked,
				       &answer, question->protocol == IPPROTO_TCP },
		choice);
	return 0;
}

static const char *choice_reason(const struct flow_choice *choice,
				 const struct plan_service *service)
{
	if (choice->tracked)
		return "flow";
	if (choice->backend.address.family)
		return "table";
	return service->head.flags & HB_SERVICE_REJECTS ? "rejected" : "no_backend";
}

static json_t *question_answer(struct view *view, const struct question *question,
			       const struct plan_service *service)
{
	const struct hb_tuple tuple = question_tuple(question);
	const struct hb_backend_key *backend;
	struct flow_choice choice;
	struct ruling ruling;
	json_t *lines;
	int result =
		inspect_flow(view->snapshot->dataplane, service->id, &tuple, &choice, view->err)
			?: question_rule(view, question, service, &choice, &ruling);

	if (result)
		return view_fail_inspection(view, result);
	backend = ruling.reason ? &ruling.backend : &choice.backend;
	lines = explain_choice(view->snapshot->applied, service->name,
			       question->protocol == IPPROTO_TCP, question->ports[1], &choice,
			       &ruling);
	json_decref(ruling.lines);
	return view_add_backend(
		json_pack("{ss so ss si so so* so}", "service", service->name, "backend",
			  backend_json(backend), "reason",
			  ruling.reason ?: choice_reason(&choice, service), "slot", choice.slot,
			  "table_backend", backend_json(&choice.by_table), "session",
			  choice.session.state ? view_session(&choice.session, service->name)
					       : NULL,
			  "explanation", lines),
		backend);
}

json_t *view_which(struct view *view)
{
	const struct plan *plan = &view->snapshot->applied->plan;
	const char *explanation =
		"the destination is a VIP, but no service has that protocol and port";
	const struct plan_service *service;
	const struct plan_vip *vip;
	struct question question = { .protocol = 0 };

	if (question_read(view, &question)) {
		view->status = STATUS_BAD_REQUEST;
		return NULL;
	}
	vip = addr_search(&plan->vips, address, &question.destination);
	service = question_service(view, plan, &question);
	if (service)
		return question_answer(view, &question, service);
	if (!vip)
		explanation =
			"the destination is not a VIP, so the packet goes to this host's stack";
	else if (!vip->serves)
		explanation = "the destination is no VIP, but a source address of NAT, which takes "
			      "only backends' replies";
	else if (vip->local)
		explanation = "no service has that protocol and port, and the VIP is also this "
			      "host's address";
	return json_pack("{sn sn sn sn ss s[s]}", "service", "backend", "address", "port", "reason",
			 vip && !vip->local ? "no_service" : "host", "explanation", explanation);
}
