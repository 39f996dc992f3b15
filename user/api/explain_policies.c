// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "api/explain_policies.h"

#include <sys/param.h>

#include "util/clock.h"

#define say(ruling, ...) json_array_append_new((ruling)->lines, json_sprintf(__VA_ARGS__))

/* Each gives whether it has the last word. They come in the order of the program's stages. */
typedef bool (*rule)(const struct policy_case *facts, const struct flow_choice *choice,
		     struct ruling *ruling);

static bool ruling_drop(struct ruling *ruling, const char *reason)
{
	*ruling = (struct ruling){ reason, .lines = ruling->lines };
	return true;
}

static bool ruling_choose(struct ruling *ruling, const char *reason,
			  const struct hb_backend_key *backend)
{
	*ruling = (struct ruling){ reason, *backend, ruling->lines };
	return true;
}

static bool rule_blocks(const struct policy_case *facts, UNUSED const struct flow_choice *choice,
			struct ruling *ruling)
{
	const struct prefix client = prefix_of_host(&facts->question->client);
	const int64_t now = clock_steady_ms();
	const struct block *block = blocks_match(facts->model->blocks, &client, now);

	if (!block)
		return false;
	say(ruling, "%s is blocked %s; to end that: halbach unblock %s",
	    prefix_text(&block->prefix).text, block_term_text(block, now).text,
	    prefix_text(&block->prefix).text);
	return ruling_drop(ruling, "blocked");
}

static bool access_refuses(const struct access *access, const char *whose,
			   const struct hb_addr *client, struct ruling *ruling)
{
	const struct access_verdict verdict = access_judge(access, client);

	if (verdict.prefix)
		say(ruling, "%s %s has %s, the longest prefix that has the client", whose,
		    verdict.admits ? "allow" : "deny", prefix_text(verdict.prefix).text);
	else if (!verdict.admits)
		say(ruling, "%s allow does not have the client, and admits no others", whose);
	return !verdict.admits;
}

static bool rule_access(const struct policy_case *facts, UNUSED const struct flow_choice *choice,
			struct ruling *ruling)
{
	const struct hb_addr *client = &facts->question->client;

	return (access_refuses(&facts->model->running.access, "the global", client, ruling) ||
		access_refuses(&facts->service->access, "the service's", client, ruling)) &&
	       ruling_drop(ruling, "denied");
}

/* On the ports of a closed one, only a new connection is to be expected. */
static bool flow_is_open(const struct flow_choice *choice)
{
	return choice->tracked && !choice->closed;
}

static bool rule_rate(const struct policy_case *facts, const struct flow_choice *choice,
		      struct ruling *ruling)
{
	const struct short_text rate = rate_text(&facts->service->rate_limit);
	const struct policy_answer *answer = facts->answer;

	if (!facts->service->rate_limit.count || flow_is_open(choice))
		return false;
	if (!answer->wait_ms) {
		say(ruling, "under rate_limit: %s, the client may open %u more at once", rate.text,
		    answer->flows_allowed);
		return false;
	}
	say(ruling, "the client has used up rate_limit: %s, and may open its next flow in %s",
	    rate.text,
	    duration_text(answer->wait_ms < 1000 ? answer->wait_ms : roundup(answer->wait_ms, 1000))
		    .text);
	return ruling_drop(ruling, "rate_limited");
}

static bool rule_quic(const struct policy_case *facts, UNUSED const struct flow_choice *choice,
		      struct ruling *ruling)
{
	const struct policy_answer *answer = facts->answer;

	if (!facts->service->quic || facts->tcp) {
		if (facts->question->connection_id.length)
			say(ruling,
			    "the connection id does not count, since only UDP under quic: true "
			    "is routed by it");
		return false;
	}
	if (answer->by_server_id.address.family) {
		say(ruling, "the connection id has the server_id of %s; that comes before all else",
		    backend_key_text(&answer->by_server_id).text);
		return ruling_choose(ruling, "server_id", &answer->by_server_id);
	}
	if (answer->by_learnt_id.address.family) {
		say(ruling, "the connection id has been seen on a flow to %s, so it goes there",
		    backend_key_text(&answer->by_learnt_id).text);
		return ruling_choose(ruling, "connection_id", &answer->by_learnt_id);
	}
	say(ruling, "%s",
	    facts->question->connection_id.length
		    ? "the connection id does not decide: it names no backend that keeps flows and "
		      "has not been learnt, or it is too weak to move an open flow"
		    : "a QUIC connection id may lead elsewhere; ask with --connection-id");
	return false;
}

static bool rule_persist(const struct policy_case *facts, const struct flow_choice *choice,
			 struct ruling *ruling)
{
	const struct client_view *client = &facts->answer->client;
	const struct hb_backend_key *first = &facts->answer->by_prefix;

	if (!facts->service->persist_ms)
		return false;
	if (client->backend.address.family) {
		say(ruling, "the client %s persists on %s, and has been silent for under %s of %s",
		    prefix_text(&client->prefix).text, backend_key_text(&client->backend).text,
		    duration_text(client->idle_ms + 1000).text,
		    duration_text(facts->service->persist_ms).text);
		return !flow_is_open(choice) && ruling_choose(ruling, "persist", &client->backend);
	}
	if (flow_is_open(choice) || !first->address.family || facts->service->balance)
		return false;
	say(ruling,
	    "the client %s has no backend yet; under persist it alone is hashed, which gives %s",
	    prefix_text(&client->prefix).text, backend_key_text(first).text);
	return ruling_choose(ruling, "table", first);
}

static bool rule_balance(const struct policy_case *facts, const struct flow_choice *choice,
			 struct ruling *ruling)
{
	const struct policy_answer *answer = facts->answer;

	if (flow_is_open(choice) || !answer->by_load.address.family)
		return false;
	say(ruling,
	    "under least-connections a new flow goes where the fewest are for the weight: now "
	    "to %s, which has %u",
	    backend_key_text(&answer->by_load).text, answer->least_connections);
	return ruling_choose(ruling, "least_connections", &answer->by_load);
}

struct ruling policies_rule(const struct policy_case *facts, const struct flow_choice *choice)
{
	static const rule rules[] = { rule_blocks, rule_access,	 rule_rate,
				      rule_quic,   rule_persist, rule_balance };
	struct ruling ruling = { .lines = json_array() };

	for (size_t i = 0; i < ARRAY_SIZE(rules) && !rules[i](facts, choice, &ruling);)
		i++;
	return ruling;
}
