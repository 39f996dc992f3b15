// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "api/routes.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "config/json.h"
#include "state/etag.h"

#define BODY_VALUES_MAX 250000

enum api_body {
	BODY_NONE,
	BODY_SETTINGS,
	BODY_BACKENDS,
	BODY_BLOCKS,
	BODY_FILE,
	BODY_CONFIG,
};

struct api_route {
	const char *method;
	const char *path; /* `*` is a service's name */
	view_function view;
	bool shows_backends; /* so the view needs flow counts and health reasons */
	edit_function edit;
	enum api_body body;
	const char *parameters; /* that the query may have, each between spaces */
	bool has_etag; /* of the service that the path names, or of the whole configuration */
};

#define DRY_RUN .parameters = " dry_run "
#define MOVES_PORTS .parameters = " dry_run force "
#define BACKENDS .body = BODY_BACKENDS, DRY_RUN

static const struct api_route routes[] = {
	{ "GET", "/v1/status", .view = view_status, .shows_backends = true },
	{ "GET", "/v1/stats", .view = view_stats, .shows_backends = true },
	{ "GET", "/v1/events", .view = view_events, .parameters = " after since " },
	{ "GET", "/v1/which", .view = view_which,
	  .parameters = " protocol from to connection_id " },
	{ "GET", "/v1/flows", .view = view_flows, .parameters = " service backend client limit " },
	{ "GET", "/v1/clients", .view = view_clients },
	{ "GET", "/v1/blocks", .view = view_blocks },
	{ "POST", "/v1/blocks/add", .edit = edit_block, .body = BODY_BLOCKS, DRY_RUN },
	{ "POST", "/v1/blocks/remove", .edit = edit_unblock, .body = BODY_BLOCKS, DRY_RUN },
	{ "GET", "/v1/services", .view = view_services, .shows_backends = true },
	{ "GET", "/v1/services/*", .view = view_service, .shows_backends = true, .has_etag = true },
	{ "GET", "/v1/services/*/table", .view = view_table },
	{ "PUT", "/v1/services/*", .edit = edit_put_service, .body = BODY_SETTINGS,
	  .parameters = " allow_empty dry_run force ", .has_etag = true },
	{ "POST", "/v1/services/*", .edit = edit_service_add, .body = BODY_SETTINGS, MOVES_PORTS,
	  .has_etag = true },
	{ "PATCH", "/v1/services/*", .edit = edit_service_set, .body = BODY_SETTINGS, MOVES_PORTS,
	  .has_etag = true },
	{ "DELETE", "/v1/services/*", .edit = edit_service_remove, DRY_RUN, .has_etag = true },
	{ "GET", "/v1/backends", .view = view_backends, .shows_backends = true,
	  .parameters = " service address " },
	{ "POST", "/v1/backends/add", .edit = edit_backends_add, BACKENDS },
	{ "POST", "/v1/backends/set", .edit = edit_backends_set, BACKENDS },
	{ "POST", "/v1/backends/drain", .edit = edit_backends_drain, BACKENDS },
	{ "POST", "/v1/backends/enable", .edit = edit_backends_enable, BACKENDS },
	{ "POST", "/v1/backends/remove", .edit = edit_backends_remove, BACKENDS },
	{ "POST", "/v1/backends/replace", .edit = edit_backends_replace, BACKENDS },
	{ "GET", "/v1/config", .view = view_config, .has_etag = true },
	{ "PUT", "/v1/config", .edit = edit_put_config, .body = BODY_CONFIG,
	  .parameters = " allow_empty dry_run force ", .has_etag = true },
	{ "GET", "/v1/config/diff", .view = view_overlay },
	{ "POST", "/v1/config/reset", .edit = edit_reset, MOVES_PORTS },
	{ "POST", "/v1/reload", .edit = edit_reload, .body = BODY_FILE,
	  .parameters = " allow_empty dry_run force name " },
	{ "GET", "/v1/ready", .view = view_ready },
	{ "POST", "/v1/withdraw", .edit = edit_withdraw },
	{ "POST", "/v1/announce", .edit = edit_announce },
	{ "POST", "/v1/detach", .edit = NULL },
};

static struct evbuffer *refusal_format(const struct error *err)
{
	json_t *body = json_pack("{ss}", "error", err->text);
	struct evbuffer *text = control_server_format(body);

	json_decref(body);
	return text;
}

static enum http_status route_find(const struct http_request *request,
				   const struct api_route **found, struct error *err)
{
	bool known = false;

	for (size_t i = 0; i < ARRAY_SIZE(routes); i++) {
		if (fnmatch(routes[i].path, request->path, FNM_PATHNAME))
			continue;
		known = true;
		*found = &routes[i];
		if (!strcmp(routes[i].method, request->method))
			return STATUS_OK;
	}
	error_format(err, "the API has no %s %.200s", request->method, request->path);
	return known ? STATUS_BAD_METHOD : STATUS_NOT_FOUND;
}

/* The query's parameters, and the service that the path names. */
static int arguments_read(const struct api_route *route, const struct http_request *request,
			  json_t *arguments, struct error *err)
{
	const char *star = strchr(route->path, '*');
	const char *key;
	json_t *value;

	if (!request->query)
		return error_set(err, "the query must be like ?name=value&name=value");
	json_object_foreach(request->query, key, value) {
		char word[32];

		snprintf(word, sizeof(word), " %s ", key);
		if (!strstr(route->parameters ?: "", word))
			return error_set(err, "unknown parameter \"%.64s\"", key);
		json_object_set(arguments, key, value);
	}
	if (star) {
		const char *name = request->path + (star - route->path);

		json_object_set_new(arguments, "service",
				    json_stringn_nocheck(name, strcspn(name, "/")));
		json_object_set(arguments, "resource", json_object_get(arguments, "service"));
	}
	if ((request->if_match || request->if_none_match) && !route->view && !route->has_etag)
		return error_set(
			err, "If-Match and If-None-Match are for /v1/config and /v1/services/NAME");
	if (request->if_match)
		json_object_set_new(arguments, "if_match", json_string_nocheck(request->if_match));
	if (request->if_none_match)
		json_object_set_new(arguments, "if_none_match",
				    json_string_nocheck(request->if_none_match));
	return 0;
}

static int body_check(const struct api_route *route, json_t *body, struct error *err)
{
	json_error_t syntax;
	const char *text;
	json_t *list;
	int flag;

	if (route->body == BODY_BACKENDS &&
	    json_unpack_ex(body, &syntax, JSON_STRICT, "{s?s s?b so s?b s?b}", "service", &text,
			   "all", &flag, "backends", &list, "now", &flag, "allow_empty", &flag))
		return error_set(err,
				 "the body is not {\"service\": NAME, \"backends\": [...]}: %s",
				 syntax.text);
	if (route->body == BODY_BLOCKS &&
	    json_unpack_ex(body, &syntax, JSON_STRICT,
			   route->edit == edit_block ? "{so s?s}" : "{so}", "prefixes", &list,
			   "for", &text))
		return error_set(err, "the body is not {\"prefixes\": [...]}: %s", syntax.text);
	return 0;
}

static int body_read_json(const struct api_route *route, const struct http_request *request,
			  json_t *arguments, struct error *err)
{
	json_t *body;
	int result;

	if (json_parse(request->body, request->body_size, BODY_VALUES_MAX, &body, err))
		return -1;
	result = body_check(route, body, err) ?: json_object_update(arguments, body);
	json_decref(body);
	return result;
}

/* Turns the parameter into a JSON truth value. */
static int argument_read_switch(json_t *arguments, const char *key, struct error *err)
{
	const char *text = json_string_value(json_object_get(arguments, key)) ?: "false";

	if (strcmp(text, "true") != 0 && strcmp(text, "false") != 0)
		return error_set(err, "%s must be true or false", key);
	return json_object_set_new(arguments, key, json_boolean(*text == 't'));
}

/* Settings may take too long to parse on the event loop. */
static int body_read_text(const struct http_request *request, json_t *arguments, const char *key)
{
	return json_object_set_new(arguments, key,
				   json_stringn_nocheck(request->body, request->body_size));
}

static int body_read_file(const struct http_request *request, json_t *arguments, struct error *err)
{
	if (!request->body_size && !json_object_get(arguments, "name"))
		return 0;
	if (!json_is_true(json_object_get(arguments, "dry_run")))
		return error_set(
			err,
			"only a dry run takes a file as its body; a reload reads the daemon's own");
	if (!json_object_get(arguments, "name"))
		json_object_set_new(arguments, "name", json_string("body"));
	return body_read_text(request, arguments, "text");
}

static int body_read(const struct api_route *route, const struct http_request *request,
		     json_t *arguments, struct error *err)
{
	if (argument_read_switch(arguments, "allow_empty", err) ||
	    argument_read_switch(arguments, "dry_run", err) ||
	    argument_read_switch(arguments, "force", err))
		return -1;
	switch (route->body) {
	case BODY_NONE:
		return 0;
	case BODY_FILE:
		return body_read_file(request, arguments, err);
	case BODY_SETTINGS:
		return body_read_text(request, arguments, "settings_text");
	case BODY_CONFIG:
		return body_read_text(request, arguments, "text");
	default:
		return body_read_json(route, request, arguments, err);
	}
}

static void api_answer_change(void *exchange, const struct change_answer *answer)
{
	static const enum http_status statuses[] = { [CHANGE_DONE] = STATUS_OK,
						     [CHANGE_INVALID] = STATUS_BAD_REQUEST,
						     [CHANGE_STALE] = STATUS_PRECONDITION_FAILED,
						     [CHANGE_FAILED] = STATUS_CONFLICT };

	control_server_answer(exchange, statuses[answer->outcome], answer->etag,
			      control_server_format(answer->reply));
}

static bool api_is_abandoned(void *exchange)
{
	return control_server_is_abandoned(exchange);
}

enum http_status routes_read(const struct http_request *request, struct routed_request *call,
			     struct error *err)
{
	const struct api_route *route;
	enum http_status status = route_find(request, &route, err);

	*call = (struct routed_request){ .arguments = json_object() };
	if (status != STATUS_OK)
		return status;
	call->view = route->view;
	call->edit = route->edit;
	call->has_etag = route->has_etag;
	if (arguments_read(route, request, call->arguments, err) ||
	    body_read(route, request, call->arguments, err))
		return STATUS_BAD_REQUEST;
	call->needs.backends = route->shows_backends;
	call->needs.service = json_string_value(json_object_get(call->arguments, "service"));
	return STATUS_OK;
}

static void api_submit(const struct api_hooks *hooks, const struct routed_request *call,
		       const struct http_request *request)
{
	const struct change change = {
		.edit = call->edit,
		.request = json_incref(call->arguments),
		.dry_run = json_is_true(json_object_get(call->arguments, "dry_run")),
		.detach = !call->edit,
		.wants_etag = call->has_etag,
		.uid = request->uid,
		.is_abandoned = api_is_abandoned,
		.done = api_answer_change,
		.context = request->exchange,
	};

	hooks->submit(hooks->context, &change);
}

/* A view's answer, on its way from the thread that renders it. */
struct api_answer {
	struct routed_request call;
	struct exchange *exchange;
	enum http_status status;
	struct short_text etag;
	struct evbuffer *text;
};

static void answer_render(void *context, const struct snapshot *snapshot)
{
	struct api_answer *answer = context;
	struct error err;
	struct view view = { snapshot, answer->call.arguments, STATUS_INTERNAL, &err };
	json_t *reply = answer->call.view(&view);

	if (reply && answer->call.has_etag)
		answer->etag = etag_of(&snapshot->applied->model->running,
				       view_argument(&view, "resource"));
	answer->status = reply ? STATUS_OK : view.status;
	answer->text = reply ? control_server_format(reply) : refusal_format(&err);
	json_decref(reply);
}

static void answer_send(void *context)
{
	struct api_answer *answer = context;

	if (answer->text)
		control_server_answer(answer->exchange, answer->status, answer->etag.text,
				      answer->text);
	else
		control_server_answer(answer->exchange, STATUS_CONFLICT, "",
				      refusal_format(&(struct error){ "the daemon is stopping" }));
	json_decref(answer->call.arguments);
	free(answer);
}

static void api_show(const struct api_hooks *hooks, const struct routed_request *call,
		     struct exchange *exchange)
{
	struct api_answer *answer = mem_alloc(1, sizeof(*answer));

	*answer = (struct api_answer){ *call, .exchange = exchange };
	json_incref(call->arguments);
	hooks->render(hooks->context,
		      &(struct rendering){ call->needs, answer_render, answer_send, answer });
}

void routes_handle(void *context, const struct http_request *request)
{
	struct routed_request call;
	struct error err;
	enum http_status status = routes_read(request, &call, &err);

	if (status != STATUS_OK)
		control_server_answer(request->exchange, status, "", refusal_format(&err));
	else if (call.view)
		api_show(context, &call, request->exchange);
	else
		api_submit(context, &call, request);
	json_decref(call.arguments);
}
