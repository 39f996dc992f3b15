// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/applied_state.h"

#include <stdlib.h>
#include <unistd.h>

#include "net/offloads.h"
#include "reconcile/backend_path.h"
#include "reconcile/planner.h"
#include "reconcile/probe_target.h"

void report_free(struct report *report)
{
	if (!report)
		return;
	survey_free(&report->survey);
	plan_free(&report->plan);
	free(report->interfaces.items);
	free(report->readiness.vips.items);
	json_decref(report->problems);
	json_decref(report->exits);
	free(report);
}

void report_add_problem(struct report *report, bool general, char *line)
{
	json_object_set_new(report->problems, line, json_boolean(general));
	free(line);
}

int service_check_ca_file(const struct service *service, const struct service *tolerated,
			  struct error *err)
{
	const char *path = service->check.type == CHECK_HTTPS ? service->check.ca_file.items : NULL;

	if (!path || !access(path, R_OK) ||
	    (tolerated && !check_order(&service->check, &tolerated->check)))
		return 0;
	return error_set(err, "service \"%s\": check: ca_file: %s: %m", service->name, path);
}

static void report_find_health_problems(struct report *report, const struct config *config,
					const struct service *service)
{
	static const char *const remedies[] = {
		[ON_SHORTAGE_ALL] = "all undrained ones serve",
		[ON_SHORTAGE_DROP] = "new flows are dropped",
		[ON_SHORTAGE_WITHDRAW] = "its VIPs are withdrawn",
	};
	enum hb_family unreachable = 0;
	struct error err;

	if (report->plan.services.items[service - config->services.items].shortage)
		report_add_problem(report, true,
				   mem_format("%s: too few healthy backends, so %s", service->name,
					      remedies[service->on_shortage]));
	if (service_check_ca_file(service, NULL, &err))
		report_add_problem(report, true, mem_format("%s", err.text));
	array_for_each(backend, &service->backends)
		unreachable =
			aim_at(&report->survey, config, service, &backend->address).unreachable
				?: unreachable;
	if (unreachable)
		report_add_problem(report, true,
				   mem_format("%s: its IPv%d VIP is not checked, since this host "
					      "has no IPv%d address and gateway",
					      service->name, unreachable, unreachable));
}

/* A veth's tags are its peer's business, and the doctor's. */
static void report_find_link_problems(struct report *report, const struct config *config)
{
	const struct links *links = &report->survey.links;

	array_for_each(name, &config->interfaces) {
		uint32_t tags;
		const struct link *base = links_base(links, links_find(links, name->text), &tags);

		if (tags && base->kind != LINK_VETH && offloads_read(base->name).strips_tags)
			report_add_problem(report, true,
					   mem_format("%s: %s takes VLAN tags off before XDP sees "
						      "them, so answers to ARP and ICMP go astray; "
						      "run \"ethtool -K %s rxvlan off\"",
						      name->text, base->name, base->name));
	}
	array_for_each(vip, &report->survey.on_link) {
		const uint8_t *mac = vip->mac;

		if (vip->confirmed)
			report_add_problem(
				report, true,
				mem_format("VIP %s: another host (%02x:%02x:%02x:%02x:%02x:%02x) "
					   "answers %s for it, so this balancer keeps quiet; take "
					   "the address off that host or, if it is a backend, run "
					   "\"halbach doctor\" there",
					   addr_text(&vip->destination).text, mac[0], mac[1],
					   mac[2], mac[3], mac[4], mac[5],
					   vip->destination.family == HB_IPV6
						   ? "neighbour solicitation"
						   : "ARP"));
	}
}

void report_find_problems(struct report *report, const struct config *config)
{
	struct error err;

	array_for_each(interface, &report->interfaces)
		if (*interface->reason.text)
			report_add_problem(report, false,
					   mem_format("%s: %s: %s", interface->name,
						      interface_state_names[interface->state],
						      interface->reason.text));
	report_find_link_problems(report, config);
	array_for_each(source, &config->sources)
		if (!survey_has_address(&report->survey, source))
			report_add_problem(report, true,
					   mem_format("source: %s is not an address of this host; "
						      "routers may filter it",
						      addr_text(source).text));
	array_for_each(service, &config->services) {
		report_find_health_problems(report, config, service);
		if (survey_check_vips(&report->survey, config, service, NULL, &err))
			report_add_problem(report, true, mem_format("%s", err.text));
		array_for_each(backend, &service->backends) {
			const char *obstacle =
				path_obstacle(&report->survey, config, service, &backend->address);

			if (obstacle)
				report_add_problem(report, false,
						   mem_format("%s: backend %s: %s", service->name,
							      addr_text(&backend->address).text,
							      obstacle));
		}
	}
}
