// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "config/service_check.h"

#include <string.h>
#include <unistd.h>

#define DNS_PORT 53

#define TYPE(name) (1U << CHECK_##name)
#define WEB (TYPE(HTTP) | TYPE(HTTPS))

/* The keys that only some types have. */
static const struct {
	const char *key;
	uint32_t types;
	const char *names;
} uses[] = {
	{ "check.path", WEB, "http or https" },
	{ "check.host", WEB, "http or https" },
	{ "check.status", WEB, "http or https" },
	{ "check.drain_status", WEB, "http or https" },
	{ "check.verify", TYPE(HTTPS), "https" },
	{ "check.ca_file", TYPE(HTTPS), "https" },
	{ "check.send", TYPE(TCP) | TYPE(UDP), "tcp or udp" },
	{ "check.expect", TYPE(TCP) | TYPE(UDP) | WEB, "tcp, udp, http or https" },
	{ "check.query", TYPE(DNS), "dns" },
};

static bool service_may_speak_dns(const struct service *service)
{
	return service->check.type == CHECK_AUTO && service->protocols & 1U << PROTOCOL_UDP &&
	       !service->check.send.count && !service->check.expect.count;
}

/* Or 0, if it lists none. */
static uint16_t service_port_to_check(const struct service *service)
{
	array_for_each(range, &service->ports)
		if (range->first == DNS_PORT && service_may_speak_dns(service))
			return DNS_PORT;
	array_for_each(range, &service->ports)
		if (range->first)
			return range->first;
	return 0;
}

bool check_uses_tcp(const struct service *service, enum check_type type)
{
	if (type == CHECK_DNS)
		return !(service->protocols & 1U << PROTOCOL_UDP);
	return (TYPE(TCP) | WEB) >> type & 1;
}

struct check check_resolve_at(const struct service *service, uint16_t backend_port)
{
	struct check check = service->check;
	bool is_nat = hb_forward_is_nat(service->forward);
	uint16_t served = check.port ?: service_port_to_check(service);

	if (is_nat) {
		check.port = check.port ?: backend_port;
		check.via = VIA_DIRECT;
	}
	check.port = check.port ?: served;
	/* The kernel completes a handshake for a server that is frozen. */
	if (service_may_speak_dns(service) && served == DNS_PORT)
		check.type = CHECK_DNS;
	if (check.type == CHECK_AUTO && service->protocols & 1U << PROTOCOL_TCP)
		check.type = check.port ? CHECK_TCP : CHECK_PING;
	if (check.type == CHECK_PING)
		check.port = 0;
	if (check.proxy_protocol && check_uses_tcp(service, check.type))
		check.header = service->proxy_protocol;
	check.seeks_primary = service->single_primary;
	return check;
}

struct check check_resolve_for(const struct service *service, const struct hb_backend_key *backend)
{
	return check_resolve_at(service, service_backend_port(service, backend));
}

struct check check_resolve(const struct service *service)
{
	static const struct hb_backend_key no_backend;

	array_for_each(backend, &service->backends)
		if (!backend->key.port)
			return check_resolve_for(service, &backend->key);
	return check_resolve_for(service, service->backends.count ? &service->backends.items->key
								  : &no_backend);
}

/* A check that is switched off keeps its keys, for when it is switched on again. */
static bool key_is_unused(size_t use, enum check_type type)
{
	return type != CHECK_NONE && !(uses[use].types >> type & 1);
}

int check_validate(const struct service *service, struct error *err)
{
	struct check check = check_resolve(service);

	if (check.type == CHECK_AUTO)
		return error_set(err, "check: a UDP-only service must choose one: dns, "
				      "udp, ping, tcp, http, https or none");
	for (size_t i = 0; i < ARRAY_SIZE(uses); i++)
		if (key_is_unused(i, check.type) &&
		    !setting_equal(setting_find(service_settings, uses[i].key), service,
				   service_defaults()))
			return error_set(err, "check: \"%s\" needs the type %s, but the type is %s",
					 strchr(uses[i].key, '.') + 1, uses[i].names,
					 check_type_names[check.type]);
	/* Under NAT, backends that are yet to be added may bring their ports. */
	if (!check.port && check.type != CHECK_NONE && check.type != CHECK_PING &&
	    (service->backends.count || !hb_forward_is_nat(service->forward)))
		return error_set(err, "check: \"port\" is required, since the service lists none");
	if (check.type == CHECK_UDP && !check.send.count)
		return error_set(err, "check: the type udp needs \"send\", something that "
				      "the server answers");
	return 0;
}

void check_forget_unused(struct service *service)
{
	for (size_t i = 0; i < ARRAY_SIZE(uses); i++)
		if (key_is_unused(i, check_resolve(service).type))
			setting_reset(setting_find(service_settings, uses[i].key), service);
}

int check_validate_ca_file(const struct service *service, const struct service *tolerated,
			   struct error *err)
{
	const char *path = service->check.type == CHECK_HTTPS ? service->check.ca_file.items : NULL;

	if (!path || !access(path, R_OK) ||
	    (tolerated && !check_order(&service->check, &tolerated->check)))
		return 0;
	return error_set(err, "service \"%s\": check: ca_file: %s: %m", service->name, path);
}
