// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What stops packets on a balancer's interfaces, or slows them. */
#include <stdlib.h>
#include <string.h>
#include <sys/klog.h>
#include <sys/param.h>

#include "cli/doctor/doctor.h"
#include "cli/output.h"
#include "net/drivers.h"
#include "net/veth_peer.h"

#define KLOG_READ_ALL 3
#define KLOG_SIZE (1 << 20)
#define GO_NATIVE "set xdp.mode to native, then: halbach reload"

struct exam {
	const struct receiver_host *host;
	json_t *findings;
	bool native; /* on some interface */
	bool nat_fits; /* all services use NAT, and it makes no packet longer */
};

static void examine_veth(const struct exam *exam, const struct link *veth, bool inward, bool tagged)
{
	struct veth_peer peer;
	const char *name = peer.link.name;

	if (!veth_peer_find(exam->host->netlink, veth, &peer))
		return;
	if (exam->native && !(peer.offloads & OFFLOAD_GRO) && !peer.link.xdp_program)
		find(exam->findings, "veth", veth->name,
		     mem_format("its peer %s discards the frames that XDP sends", name),
		     .fix = mem_format("%sethtool -K %s gro on", peer.prefix, name));
	if (inward && peer.offloads & OFFLOAD_TX_CHECKSUM)
		find(exam->findings, "veth", veth->name,
		     mem_format("its peer %s leaves %s", name,
				exam->native ? "checksums unfinished, so backends drop the packets"
					     : "large packets uncut, so uploads stall"),
		     .fix = mem_format("%sethtool -K %s tx off", peer.prefix, name));
	if (inward && tagged && peer.offloads & OFFLOAD_TX_VLAN)
		find(exam->findings, "vlan", veth->name,
		     mem_format("its peer %s hands VLAN tags over apart from the frame, where XDP "
				"cannot see them",
				name),
		     .fix = mem_format("%sethtool -K %s txvlan off", peer.prefix, name));
	if (peer.link.mtu < veth->mtu)
		find(exam->findings, "mtu", veth->name,
		     mem_format("its MTU is %u, but its peer %s drops what is over %u", veth->mtu,
				name, peer.link.mtu),
		     .fix = mem_format("%sip link set %s mtu %u", peer.prefix, name, veth->mtu));
}

static void examine_carrier(const struct exam *exam, const struct link *link)
{
	if (!link->up)
		find(exam->findings, "link", link->name, mem_format("it is down"),
		     .fix = mem_format("ip link set %s up", link->name));
	else if (!link->carrier)
		find(exam->findings, "link", link->name, mem_format("it has no carrier"),
		     .fix = mem_format("check its cable, and the switch's port"));
}

/* `inward`: clients' packets arrive by it. */
static void examine_link(const struct exam *exam, const struct link *link, bool inward)
{
	uint32_t tags;
	const struct link *base = links_base(&exam->host->links, link, &tags);

	if (!link || !base)
		return;
	examine_carrier(exam, link);
	array_for_each(port, &exam->host->links)
		if (link_is_port(port, base) && port->kind == LINK_VETH)
			examine_veth(exam, port, inward, tags);
}

static bool line_names_port(const char *line, const struct links *links, const struct link *base)
{
	array_for_each(port, links) {
		const char *found = link_is_port(port, base) ? strstr(line, port->name) : NULL;

		if (found && found[-1] == ' ' && strchr(": ", found[strlen(port->name)]))
			return true;
	}
	return false;
}

/* What the kernel's log last said of XDP on the device, as an addition to a problem; or "". */
static char *kernel_log_quote(const struct links *links, const struct link *base)
{
	char *log = mem_alloc(KLOG_SIZE + 1, 1);
	const char *last = NULL;
	char *quote;
	char *rest;

	klogctl(KLOG_READ_ALL, log, KLOG_SIZE);
	/* A line begins with its level, and mostly its time. */
	for (char *line = strtok_r(log, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
		if (strcasestr(line, "xdp") && line_names_port(line + 1, links, base))
			last = strstr(line, "] ") ? strstr(line, "] ") + 2 : line;
	quote = last ? mem_format("; the kernel's log says \"%.200s\"", last)
		     : mem_format("%s", "");
	free(log);
	return quote;
}

/* On some drivers that is a setting. On the others, generic mode is the best that there is. */
static void examine_headroom(const struct exam *exam, const struct link *link, const char *reason)
{
	struct driver_device device = driver_examine(link);
	char *setting = driver_headroom_advice(&device);
	char *advice = drivers_advice(&exam->host->links, link);

	find(exam->findings, "generic", link->name, mem_format("XDP runs in %s", reason),
	     .fix = setting ? mem_format("%s; " GO_NATIVE, setting)
			    : mem_format("only with a driver that has headroom, or if all services "
					 "use l2: %s%s" GO_NATIVE,
					 advice ?: "", advice ? "; " : ""),
	     .note = !setting);
	free(setting);
	free(advice);
}

static void examine_generic(const struct exam *exam, const struct link *base,
			    const json_t *interface)
{
	const char *reason = field_text(interface, "reason");
	char *advice =
		strstr(reason, "asks for it") ? NULL : drivers_advice(&exam->host->links, base);
	char *quote = kernel_log_quote(&exam->host->links, base);
	const char *first =
		strstr(reason, "refused") ? "use a device and an MTU that the driver allows" : NULL;

	if (base->kind == LINK_BRIDGE)
		first = "a bridge has no native mode, so give its address to a NIC or a bond, and "
			"list that";
	find(exam->findings, "generic", field_text(interface, "name"),
	     mem_format("XDP runs in generic mode: %s%s", reason, quote),
	     .fix = mem_format("%s%s" GO_NATIVE, advice ?: first ?: "", advice || first ? "; " : ""));
	free(advice);
	free(quote);
}

static void examine_unattached(const struct exam *exam, const struct link *base,
			       const json_t *interface)
{
	const char *state = field_text(interface, "state");
	bool blocked = base && !strcmp(state, "blocked");
	char *advice = blocked ? drivers_advice(&exam->host->links, base) : NULL;
	char *quote = blocked ? kernel_log_quote(&exam->host->links, base) : NULL;

	find(exam->findings, "attach", field_text(interface, "name"),
	     mem_format("%s: %s%s", state, field_text(interface, "reason"), quote ?: ""),
	     .fix = mem_format("%s",
			       advice
				       ?: !strcmp(state, "detached")
					  ? "systemctl restart halbachd"
					  : "deal with that, then: systemctl restart halbachd"));
	free(advice);
	free(quote);
}

static void examine_interface(const struct exam *exam, const struct link *link,
			      const json_t *interface)
{
	const struct link *base = links_base(&exam->host->links, link, NULL);
	bool lacks_headroom = base && json_is_true(json_object_get(interface, "lacks_headroom"));

	if (strcmp(field_text(interface, "state"), "attached") != 0) {
		examine_unattached(exam, base, interface);
		return;
	}
	if (lacks_headroom && exam->nat_fits)
		find(exam->findings, "generic", base->name,
		     mem_format("XDP runs in generic mode, which its driver needs for tunnels but "
				"not for these services"),
		     .fix = mem_format(GO_NATIVE), .note = true);
	else if (lacks_headroom)
		examine_headroom(exam, base, field_text(interface, "reason"));
	else if (base && !strcmp(field_text(interface, "mode"), "generic"))
		examine_generic(exam, base, interface);
	examine_link(exam, link, true);
}

static void examine_egress(const struct exam *exam, const json_t *status)
{
	json_t *egress = json_object(); /* by device: whether XDP sends by it, or only the detour */
	const json_t *backend;
	const char *name;
	json_t *item;
	size_t i;
	size_t j;

	json_array_foreach(json_object_get(status, "services"), i, item)
		json_array_foreach(json_object_get(item, "backends"), j, backend) {
			const json_t *path = json_object_get(backend, "path");

			name = field_text(path, "interface");
			if (!json_is_true(json_object_get(egress, name)))
				json_object_set_new(egress, name,
						    json_boolean(!json_is_true(
							    json_object_get(path, "detour"))));
		}
	json_object_foreach(egress, name, item) {
		const struct link *link = links_find(&exam->host->links, name);

		if (json_is_true(item))
			examine_link(exam, link, false);
		else if (link)
			examine_carrier(exam, link);
	}
	json_decref(egress);
}

static bool list_has_family(const json_t *list, bool ipv6)
{
	const json_t *item;
	size_t i;

	json_array_foreach(list, i, item)
		if (!strchr(json_string_value(item) ?: field_text(item, "address"), ':') == !ipv6)
			return true;
	return false;
}

/* Translating from one family to the other makes the packets of one direction longer. */
static bool service_fits(const json_t *service)
{
	const json_t *backends = json_object_get(service, "backends");
	const json_t *vips = json_object_get(service, "vips");

	for (int ipv6 = 0; ipv6 < 2; ipv6++)
		if (list_has_family(vips, ipv6) && list_has_family(backends, !ipv6))
			return false;
	return field_is_nat(service) && !strcmp(field_text(service, "proxy_protocol"), "off");
}

static bool services_fit(const json_t *services)
{
	const json_t *service;
	size_t i;

	json_array_foreach(services, i, service)
		if (!service_fits(service))
			return false;
	return json_array_size(services);
}

uint32_t doctor_examine_interfaces(const struct receiver_host *host, const json_t *status,
				   json_t *findings)
{
	struct exam exam = { host, findings,
			     .nat_fits = services_fit(json_object_get(status, "services")) };
	const json_t *interface;
	uint32_t mtu = 0;
	size_t i;

	json_array_foreach(json_object_get(status, "interfaces"), i, interface)
		exam.native |= !strcmp(field_text(interface, "mode"), "native");
	json_array_foreach(json_object_get(status, "interfaces"), i, interface) {
		const struct link *link = links_find(&host->links, field_text(interface, "name"));

		examine_interface(&exam, link, interface);
		mtu = MAX(mtu, link ? link->mtu : 0);
	}
	examine_egress(&exam, status);
	return mtu;
}
