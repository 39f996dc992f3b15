// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "state/edit.h"

#include <stdlib.h>

#include "config/json.h"
#include "util/clock.h"

/* One listed backend in one service. `config` is null if it is already on its way out. */
struct subject {
	struct service *service;
	struct backend_config *config;
	struct backend_state *backend;
	const json_t *item;
	bool named_by_host; /* the item has no port */
};

typedef int (*subject_action)(struct edit *edit, const struct subject *subject);

static const json_t *edit_backends(const struct edit *edit)
{
	return json_object_get(edit->request, "backends");
}

/* The services that the request is for. */
static int edit_scope(struct edit *edit, struct service **first, size_t *count)
{
	const char *name = edit_text(edit, "service");

	if (!json_is_array(edit_backends(edit)))
		return error_set(edit->err, "\"backends\" must be a list");
	if (!name == !edit_flag(edit, "all"))
		return error_set(edit->err, "give either \"service\" or \"all\"");
	*first = name ? config_require(&edit->model->running, name, edit->err)
		      : edit->model->running.services.items;
	*count = name ? 1 : edit->model->running.services.count;
	return name && !*first ? -1 : 0;
}

static void edit_note(struct edit *edit, const struct subject *subject, const char *what)
{
	json_array_append_new(edit->changes,
			      json_sprintf("%s: backend %s %s", subject->service->name,
					   backend_key_text(&subject->backend->key).text, what));
}

/* An item of the request. */
struct listed_backend {
	struct hb_backend_key key;
	size_t place;
	bool found;
};

struct listed_backends {
	struct listed_backend *items;
	size_t count;
};

static int listed_order(const void *left, const void *right)
{
	const struct listed_backend *a = left;
	const struct listed_backend *b = right;

	return backend_key_order(&a->key, &b->key) ?: (int)(a->place - b->place);
}

static int listed_read(struct edit *edit, struct listed_backends *listed)
{
	struct config_error error = { .err = edit->err };
	const json_t *item;
	size_t i;

	json_array_foreach(edit_backends(edit), i, item) {
		struct listed_backend *backend = array_push(listed);

		backend->place = i;
		if (backend_read_key(item, &backend->key, &error))
			return -1;
	}
	array_sort(listed, listed_order);
	return 0;
}

static int subject_edit(struct edit *edit, struct subject subject, struct listed_backends naming,
			subject_action action)
{
	const struct hb_backend_key *key = &subject.backend->key;

	array_for_each(each, &naming) {
		subject.config = service_find(subject.service, key);
		subject.item = json_array_get(edit_backends(edit), each->place);
		subject.named_by_host = !each->key.port;
		each->found = true;
		if (action(edit, &subject))
			return error_prefix(edit->err, "service \"%s\": backend %s",
					    subject.service->name, backend_key_text(key).text);
	}
	return 0;
}

/* For each item that names the backend. One with its port has the last word. */
static int backend_edit(struct edit *edit, struct service *service, struct backend_state *backend,
			const struct listed_backends *listed, subject_action action)
{
	const struct subject subject = { service, .backend = backend };
	const struct hb_backend_key host = { .address = backend->key.address };

	if (subject_edit(edit, subject, backend_key_search_all(listed, key, &host), action))
		return -1;
	if (!backend->key.port)
		return 0;
	return subject_edit(edit, subject, backend_key_search_all(listed, key, &backend->key),
			    action);
}

static int listed_check_found(struct edit *edit, const struct listed_backends *listed,
			      bool may_be_absent)
{
	array_for_each(each, listed) {
		if (each->found)
			continue;
		if (edit_flag(edit, "all"))
			error_format(edit->err, "no service has the backend %s",
				     backend_key_text(&each->key).text);
		else
			error_format(edit->err, "service \"%s\" has no backend %s",
				     edit_text(edit, "service"), backend_key_text(&each->key).text);
		if (!may_be_absent)
			return -1;
		json_array_append_new(edit->warnings, json_string(edit->err->text));
	}
	return 0;
}

/* One walk through the pools, since a request may list all the backends of all services. */
static int edit_each(struct edit *edit, subject_action action, bool may_be_absent)
{
	struct listed_backends listed = { 0 };
	struct service *first;
	size_t count = 0;
	int result = edit_scope(edit, &first, &count) ?: listed_read(edit, &listed);

	for (size_t i = 0; i < count && !result; i++) {
		const struct pool *pool = model_pool(edit->model, first[i].name);

		array_for_each(backend, &pool->backends)
			result = result ?: backend_edit(edit, &first[i], backend, &listed, action);
	}
	result = result ?: listed_check_found(edit, &listed, may_be_absent);
	free(listed.items);
	return result;
}

/* Among all services, or all ports of a host, a backend that is being let go is passed over. */
static int subject_is_leaving(struct edit *edit, const struct subject *subject)
{
	if (edit_flag(edit, "all") ||
	    (subject->named_by_host &&
	     service_has_host(subject->service, &subject->backend->key.address)))
		return 0;
	return error_set(edit->err, "it is being removed; add it again first");
}

static int subject_set(struct edit *edit, const struct subject *subject)
{
	struct config_error error = { .err = edit->err };

	return subject->config ? backend_read(subject->config, subject->item, &error)
			       : subject_is_leaving(edit, subject);
}

static int subject_drain(struct edit *edit, const struct subject *subject)
{
	if (subject->backend->drained)
		return 0;
	subject->backend->drained = true;
	model_drain(edit->model, subject->service->name, &subject->backend->key, clock_steady_ms());
	edit_note(edit, subject, "drained");
	return 0;
}

static int subject_enable(struct edit *edit, const struct subject *subject)
{
	if (!subject->config)
		return subject_is_leaving(edit, subject);
	if (model_undrain(edit->model, subject->service->name, &subject->backend->key))
		edit_note(edit, subject, "enabled");
	subject->config->draining = false;
	return 0;
}

/* From now on it only keeps the flows that it has. */
static void backend_let_go(const struct subject *subject)
{
	subject->backend->handover = false;
	subject->backend->removing = true;
	subject->backend->remove_at = clock_steady_ms() + subject->service->drain_timeout_ms;
}

static int subject_remove(struct edit *edit, const struct subject *subject)
{
	if (subject->config)
		service_remove(subject->service, subject->config);
	model_undrain(edit->model, subject->service->name, &subject->backend->key);
	if (!subject->backend->removing || subject->backend->handover)
		backend_let_go(subject);
	if (!edit_flag(edit, "now"))
		return 0;
	if (!subject->config)
		edit_note(edit, subject, "is gone");
	subject->backend->remove_at = 0;
	return 0;
}

int edit_backends_set(struct edit *edit)
{
	return edit_each(edit, subject_set, false);
}

int edit_backends_drain(struct edit *edit)
{
	return edit_each(edit, subject_drain, false);
}

int edit_backends_enable(struct edit *edit)
{
	return edit_each(edit, subject_enable, false);
}

int edit_backends_remove(struct edit *edit)
{
	return edit_each(edit, subject_remove, true);
}

static int edit_backends_put(struct edit *edit, bool replace)
{
	struct config_error error = { .err = edit->err };
	struct service *first;
	size_t count;

	if (edit_scope(edit, &first, &count))
		return -1;
	for (size_t i = 0; i < count; i++) {
		struct service *service = &first[i];
		bool had_some = service->backends.count;

		if (replace)
			service->backends.count = 0;
		if (backends_read(service, edit_backends(edit), BACKEND_FROM_COMMAND, &error))
			return error_prefix(edit->err, "service \"%s\"", service->name);
		if (had_some && !service->backends.count && !edit_flag(edit, "allow_empty"))
			return error_set(edit->err,
					 "the list is empty, and would leave service \"%s\" with "
					 "no backends; pass --allow-empty if that is meant",
					 service->name);
	}
	return 0;
}

int edit_backends_add(struct edit *edit)
{
	return edit_backends_put(edit, false);
}

int edit_backends_replace(struct edit *edit)
{
	return edit_backends_put(edit, true);
}

int edit_backends_finish(struct edit *edit)
{
	const json_t *pair;
	size_t i;

	json_array_foreach(edit->request, i, pair) {
		const char *name = json_string_value(json_array_get(pair, 0));
		struct subject subject = { .service = config_find(&edit->model->running, name) };
		struct hb_backend_key key;

		if (backend_key_parse(json_string_value(json_array_get(pair, 1)), &key, edit->err))
			return -1;
		subject.backend =
			subject.service ? pool_find(model_pool(edit->model, name), &key) : NULL;
		if (!subject.backend || !subject.backend->removing)
			continue;
		if (subject.backend->handover) {
			backend_let_go(&subject);
		} else {
			subject.backend->remove_at = 0;
			edit_note(edit, &subject, "is gone");
		}
	}
	return 0;
}
