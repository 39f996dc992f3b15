// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "config/nat_rules.h"

#define NEEDS_NAT "needs forward: nat or dnat"

static int sources_validate_list(const struct config *config, struct config_error *error)
{
	array_for_each(source, &config->nat_sources) {
		size_t earlier_of_family = 0;

		for (const struct hb_addr *earlier = config->nat_sources.items; earlier < source;
		     earlier++) {
			if (addr_equal(earlier, source))
				return config_refuse(error, NULL, "nat",
						     "nat: source: %s is listed twice",
						     addr_text(source).text);
			earlier_of_family += earlier->family == source->family;
		}
		if (earlier_of_family == HB_PATH_SOURCES)
			return config_refuse(
				error, NULL, "nat",
				"nat: source: more than the limit of %d addresses of one family",
				HB_PATH_SOURCES);
	}
	return 0;
}

static int source_validate(const struct hb_addr *source, const struct service *service,
			   struct config_error *error)
{
	if (!hb_forward_is_nat(service->forward) && service_has_vip(service, source))
		return config_refuse(
			error, NULL, "nat",
			"nat: source: %s is also a VIP of service \"%s\", whose backends own "
			"it and would keep their replies; use another address",
			addr_text(source).text, service->name);
	if (service_has_host(service, source))
		return config_refuse(
			error, NULL, "nat",
			"nat: source: %s is also a backend of service \"%s\", so replies "
			"would go there; use another address",
			addr_text(source).text, service->name);
	return 0;
}

int nat_validate_sources(const struct config *config, struct config_error *error)
{
	if (sources_validate_list(config, error))
		return -1;
	array_for_each(source, &config->nat_sources)
		array_for_each(service, &config->services)
			if (source_validate(source, service, error))
				return -1;
	return 0;
}

static int direct_return_validate(const struct service *service, struct config_error *error)
{
	const char *mode = forward_names[service->forward];

	array_for_each(backend, &service->backends)
		if (backend->key.port)
			return config_refuse(error, service->name, "backends",
					     "backend %s: a port " NEEDS_NAT
					     "; under %s, leave out the "
					     "port: packets keep the one they came to",
					     backend_key_text(&backend->key).text, mode);
	if (service->backend_port)
		return config_refuse(error, service->name, "backend_port",
				     "backend_port " NEEDS_NAT
				     "; under %s, set it to 0: packets keep "
				     "the port they came to",
				     mode);
	if (service->proxy_protocol)
		return config_refuse(error, service->name, "proxy_protocol",
				     "proxy_protocol " NEEDS_NAT
				     "; under %s, set it to off: backends see "
				     "the client's address without it",
				     mode);
	return 0;
}

static int dnat_validate_families(const struct service *service, struct config_error *error)
{
	const struct hb_addr *first = service->vips.items;

	array_for_each(vip, &service->vips)
		if (vip->family != first->family)
			return config_refuse(
				error, service->name, "vips",
				"forward: dnat keeps the client's address, so the VIPs %s and "
				"%s must be of one family; use forward: nat, or a service for "
				"each family",
				addr_text(first).text, addr_text(vip).text);
	array_for_each(backend, &service->backends)
		if (backend->key.address.family != first->family)
			return config_refuse(
				error, service->name, "backends",
				"forward: dnat keeps the client's address, so backend %s and "
				"the VIP %s must be of one family; use forward: nat",
				backend_key_text(&backend->key).text, addr_text(first).text);
	return 0;
}

int nat_validate_service(const struct service *service, struct config_error *error)
{
	if (!hb_forward_is_nat(service->forward))
		return direct_return_validate(service, error);
	if (service->tracking != TRACKING_ON)
		return config_refuse(
			error, service->name, "tracking",
			"tracking: forward: %s keeps a session for every flow, so tracking "
			"must be true",
			forward_names[service->forward]);
	if (service->proxy_protocol && !(service->protocols & 1U << PROTOCOL_TCP))
		return config_refuse(
			error, service->name, "proxy_protocol",
			"proxy_protocol: only tcp connections get the header; add tcp to "
			"protocols, or set it to off");
	return service->forward == HB_FORWARD_DNAT ? dnat_validate_families(service, error) : 0;
}
