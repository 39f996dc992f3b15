// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Edits that say what is wanted, whatever there is now. */
#include "state/edit.h"

#include <string.h>

#include "config/json.h"
#include "config/service_check.h"

#define REMEDY "add ?allow_empty=true"

/* What GET tells beside the settings. */
static const char *const service_facts[] = { "name",	   "fingerprint", "shortage",
					     "handshakes", "sources",	  NULL };

static const char *const backend_facts[] = { "service",
					     "reason",
					     "drained_by",
					     "since",
					     "share",
					     "flows",
					     "peer_flows",
					     "ending_at_peers",
					     "fetching",
					     "silent_peers",
					     "half_open",
					     "persistent_clients",
					     "flows_age_ms",
					     "unseen_flows_ms",
					     "packets",
					     "bytes",
					     "path",
					     "inherited_at_ms",
					     "reply_packets",
					     "reply_bytes",
					     "source_ports",
					     "source_ports_used",
					     NULL };

static bool member_is(const json_t *object, const char *key, const char *text)
{
	return !strcmp(json_string_value(json_object_get(object, key)) ?: "", text);
}

static void facts_drop(json_t *object, const char *const *keys)
{
	while (*keys)
		json_object_del(object, *keys++);
}

/* In what GET gives, `state` mostly tells how a backend is, and not how it is configured. */
static void backend_wish(json_t *item)
{
	size_t members = json_object_size(item);
	bool is_found =
		member_is(item, "state", "draining") && (member_is(item, "drained_by", "command") ||
							 member_is(item, "drained_by", "check"));

	facts_drop(item, backend_facts);
	/* With no figures beside it, `down` may be a wish to take it out, and is refused. */
	is_found |= member_is(item, "state", "down") && json_object_size(item) < members;
	if (is_found || member_is(item, "state", "starting") || member_is(item, "state", "replica"))
		json_object_del(item, "state");
}

static void backends_wish(json_t *list)
{
	for (size_t i = json_array_size(list); i-- > 0;) {
		json_t *item = json_array_get(list, i);

		if (member_is(item, "state", "removing") && json_object_get(item, "share"))
			json_array_remove(list, i);
		else
			backend_wish(item);
	}
}

/* The settings without what GET adds to them. The caller frees the result. */
static json_t *service_wish(const json_t *body, const struct service *present)
{
	json_t *wish = json_deep_copy(body);
	json_t *check = json_object_get(wish, "check");

	/* GET names the type that `auto` stands for. */
	if (present && present->check.type == CHECK_AUTO && json_object_get(wish, "fingerprint") &&
	    member_is(check, "type", check_type_names[check_resolve(present).type]))
		json_object_del(check, "type");
	facts_drop(wish, service_facts);
	backends_wish(json_object_get(wish, "backends"));
	return wish;
}

static int service_put(struct edit *edit, const char *name, const json_t *body)
{
	struct config *running = &edit->model->running;
	json_t *wish = service_wish(body, config_find(running, name));
	struct service *service = config_add(running, name, edit->err);
	int result = -1;

	if (service) {
		settings_init(service_settings, service);
		if (json_object_get(wish, "backends"))
			service->backends.count = 0;
		result = service_read(service, wish, BACKEND_FROM_COMMAND,
				      &(struct config_error){ .err = edit->err });
	}
	json_decref(wish);
	return result;
}

int edit_put_service(struct edit *edit)
{
	const json_t *body = json_object_get(edit->request, "settings");
	const char *name = edit_text(edit, "service");
	const struct service *service = config_find(&edit->model->running, name);
	bool had_backends = service && service->backends.count;

	if (service_put(edit, name, body))
		return -1;
	if (had_backends && !config_find(&edit->model->running, name)->backends.count &&
	    !edit_flag(edit, "allow_empty"))
		return error_set(edit->err,
				 "service \"%s\" would be left with no backends; " REMEDY
				 " if that is meant",
				 name);
	return 0;
}

static int config_put(struct edit *edit, const json_t *body, const struct config *before)
{
	struct config *running = &edit->model->running;

	if (config_read(running, body, &(struct config_error){ .err = edit->err }))
		return -1;
	if (!running->interfaces.count) {
		running->interfaces = before->interfaces;
		array_unshare(&running->interfaces);
	}
	array_for_each(service, &running->services)
		array_for_each(backend, &service->backends)
			backend->source = BACKEND_FROM_COMMAND;
	return edit_refuse_emptying(edit, before, REMEDY);
}

int edit_put_config(struct edit *edit)
{
	const json_t *text = json_object_get(edit->request, "text");
	struct config before = edit->model->running;
	json_t *body;
	int result;

	if (json_parse(json_string_value(text), json_string_length(text), DOCUMENT_VALUES_MAX,
		       &body, edit->err))
		return -1;
	config_init(&edit->model->running);
	result = config_put(edit, body, &before);
	config_free(&before);
	json_decref(body);
	return result;
}
