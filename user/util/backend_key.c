// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "util/backend_key.h"

#include <string.h>

/* An IPv6 address has at least two colons, so it takes brackets to give one a port. */
static bool text_has_port(const char *text)
{
	const char *colon = strchr(text, ':');

	return colon && (*text == '[' || colon == strrchr(text, ':'));
}

int backend_key_parse(const char *text, struct hb_backend_key *key, struct error *err)
{
	*key = (struct hb_backend_key){ 0 };
	if (!text_has_port(text))
		return addr_parse_unicast(text, &key->address, err);
	if (addr_parse_endpoint(text, &key->address, &key->port, err))
		return -1;
	if (!key->port)
		return error_set(err, "\"%.64s\": a backend's port cannot be 0", text);
	return addr_parse_unicast(addr_text(&key->address).text, &key->address, err);
}

struct short_text backend_key_text(const struct hb_backend_key *key)
{
	return key->port ? endpoint_text(&key->address, key->port) : addr_text(&key->address);
}

int backend_key_order(const struct hb_backend_key *left, const struct hb_backend_key *right)
{
	return addr_order(&left->address, &right->address) ?: left->port - right->port;
}

bool backend_key_equal(const struct hb_backend_key *left, const struct hb_backend_key *right)
{
	return !backend_key_order(left, right);
}

bool backend_key_names(const struct hb_backend_key *name, const struct hb_backend_key *key)
{
	return addr_equal(&name->address, &key->address) &&
	       (!name->port || name->port == key->port);
}

int backend_key_order_unchecked(const void *left, const void *right)
{
	return backend_key_order(left, right);
}
