// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What stops packets on a balancer. */
#include <stdlib.h>
#include <string.h>

#include "cli/doctor/doctor.h"
#include "cli/output.h"
#include "net/veth_peer.h"

#define IPV6_MIN_MTU 1280

struct exam {
	const struct receiver_host *host;
	json_t *findings;
	bool native; /* on some interface */
	uint32_t mtu; /* the greatest that clients' packets arrive with */
};

#define find(exam, check, subject, ...) \
	finding_add((exam)->findings, (struct finding){ check, subject, .problem = __VA_ARGS__ })

/* The daemon's messages end in their remedy, if they have one, after a semicolon. */
static void find_reported(const struct exam *exam, const char *check, const char *subject,
			  const char *message, char *otherwise)
{
	const char *end = strrchr(message, ';') ?: strchr(message, '\0');

	find(exam, check, subject, mem_format("%.*s", (int)(end - message), message),
	     .fix = mem_format("%s", *end ? end + 1 + (end[1] == ' ') : otherwise));
	free(otherwise);
}

static void examine_veth(const struct exam *exam, const struct link *veth, bool inward, bool tagged)
{
	struct veth_peer peer;
	const char *name = peer.link.name;

	if (!veth_peer_find(exam->host->netlink, veth, &peer))
		return;
	if (exam->native && !peer.offloads.gro && !peer.link.xdp_program)
		find(exam, "veth", veth->name,
		     mem_format("its peer %s discards the frames that XDP sends", name),
		     .fix = mem_format("%sethtool -K %s gro on", peer.prefix, name));
	if (inward && exam->native && peer.offloads.checksums)
		find(exam, "veth", veth->name,
		     mem_format("its peer %s leaves checksums unfinished, so backends drop the "
				"packets",
				name),
		     .fix = mem_format("%sethtool -K %s tx off", peer.prefix, name));
	if (inward && tagged && peer.offloads.adds_tags)
		find(exam, "vlan", veth->name,
		     mem_format("its peer %s hands VLAN tags over apart from the frame, where XDP "
				"cannot see them",
				name),
		     .fix = mem_format("%sethtool -K %s txvlan off", peer.prefix, name));
	if (peer.link.mtu < veth->mtu)
		find(exam, "mtu", veth->name,
		     mem_format("its MTU is %u, but its peer %s drops what is over %u", veth->mtu,
				name, peer.link.mtu),
		     .fix = mem_format("%sip link set %s mtu %u", peer.prefix, name, veth->mtu));
}

/* `inward`: clients' packets arrive by it. */
static void examine_link(const struct exam *exam, const struct link *link, bool inward)
{
	uint32_t tags;
	const struct link *base = links_base(&exam->host->links, link, &tags);

	if (!link || !base)
		return;
	if (!link->up)
		find(exam, "link", link->name, mem_format("it is down"),
		     .fix = mem_format("ip link set %s up", link->name));
	array_for_each(port, &exam->host->links) {
		/* A bond's own offloads only stand for its members'. */
		struct offloads offloads =
			link_is_port(port, base) && inward && port->kind != LINK_BOND
				? offloads_read(port->name)
				: (struct offloads){ 0 };

		if (offloads.lro)
			find(exam, "lro", port->name,
			     mem_format("LRO merges packets into ones that are too big to forward"),
			     .fix = mem_format("ethtool -K %s lro off", port->name));
		if (tags && offloads.strips_tags && port->kind != LINK_VETH)
			find(exam, "vlan", port->name,
			     mem_format("it takes VLAN tags off before XDP sees them, so answers "
					"to ARP and ICMP go astray"),
			     .fix = mem_format("ethtool -K %s rxvlan off", port->name));
		if (link_is_port(port, base) && port->kind == LINK_VETH)
			examine_veth(exam, port, inward, tags);
	}
}

static void examine_interface(struct exam *exam, const json_t *interface)
{
	const char *name = field_text(interface, "name");
	const char *reason = field_text(interface, "reason");
	const struct link *link = links_find(&exam->host->links, name);

	if (strcmp(field_text(interface, "state"), "attached") != 0) {
		find(exam, "attach", name,
		     mem_format("%s: %s", field_text(interface, "state"), reason),
		     .fix = mem_format("deal with that, then: systemctl restart halbachd"));
		return;
	}
	if (!strcmp(field_text(interface, "mode"), "generic"))
		find(exam, "generic", name, mem_format("XDP runs in generic mode: %s", reason),
		     .fix = mem_format("%sset xdp.mode to native, then: halbach reload",
				       strstr(reason, "refused")
					       ? "use a device and an MTU that the driver allows, "
					       : ""));
	if (link && link->mtu > exam->mtu)
		exam->mtu = link->mtu;
	examine_link(exam, link, true);
}

static bool service_has_ipv6(const json_t *service)
{
	const json_t *vip;
	size_t i;

	json_array_foreach(json_object_get(service, "vips"), i, vip)
		if (strchr(json_string_value(vip), ':'))
			return true;
	return false;
}

static void examine_mtu(const struct exam *exam, const json_t *service, const json_t *backend,
			const struct link *link)
{
	const json_t *path = json_object_get(backend, "path");
	long long mtu = field_number(path, "mtu");

	if (json_is_true(json_object_get(path, "mtu_from_icmp")))
		find(exam, "mtu", field_text(backend, "address"),
		     mem_format("a router on the way takes packets of only %lld bytes, before "
				"wrapping",
				mtu),
		     .fix = mem_format("raise that link's MTU, or give \"halbach receiver up\" its "
				       "--mtu on the backend"),
		     .note = mtu >= IPV6_MIN_MTU || !service_has_ipv6(service));
	else if (mtu < IPV6_MIN_MTU && service_has_ipv6(service))
		find(exam, "mtu", link->name,
		     mem_format("%s leaves %lld bytes for a packet, and IPv6 needs %d",
				field_text(service, "forward"), mtu, IPV6_MIN_MTU),
		     .fix = mem_format("ip link set %s mtu %lld", link->name,
				       link->mtu + IPV6_MIN_MTU - mtu));
	else if (mtu < ETH_DATA_LEN && exam->mtu >= ETH_DATA_LEN)
		find(exam, "mtu", link->name,
		     mem_format("%s leaves %lld bytes for a packet; longer ones depend on the "
				"backends' MSS clamp, or on ICMP",
				field_text(service, "forward"), mtu),
		     .fix = mem_format(
			     "if the network to the backends allows it: ip link set %s mtu %lld",
			     link->name, link->mtu + ETH_DATA_LEN - mtu),
		     .note = true);
}

static void examine_backend(const struct exam *exam, const json_t *service, const json_t *backend)
{
	const json_t *path = json_object_get(backend, "path");
	const struct link *link = links_find(&exam->host->links, field_text(path, "interface"));
	const char *path_error = field_text(path, "obstacle");
	const char *address = field_text(backend, "address");

	if (*path_error && link)
		find(exam, "next_hop", address, mem_format("%s", path_error),
		     .fix = mem_format(
			     "bring %s up on the link of %s; \"ping -I %s %s\" must answer",
			     field_text(path, "next_hop"), link->name, link->name,
			     field_text(path, "next_hop")));
	else if (*path_error)
		find_reported(exam, "route", address, path_error,
			      mem_format("ip route replace %s via GATEWAY src ADDRESS", address));
	else if (!strcmp(field_text(backend, "state"), "down"))
		find(exam, "health", address,
		     mem_format("it is down in %s: %s", field_text(service, "name"),
				field_text(backend, "reason")),
		     .fix = mem_format("on that backend: halbach doctor --vip %s",
				       json_string_value(json_array_get(
					       json_object_get(service, "vips"), 0))));
	if (link && !*path_error)
		examine_mtu(exam, service, backend, link);
}

void doctor_examine_balancer(const struct receiver_host *host, const json_t *status,
			     json_t *findings)
{
	struct exam exam = { host, findings, .native = false };
	json_t *egress = json_object();
	const json_t *backend;
	const char *name;
	json_t *item;
	size_t i;
	size_t j;

	if (!json_is_true(json_object_get(status, "running")))
		find(&exam, "daemon", "halbachd",
		     mem_format("it is not running, so no backend is checked and no next hop is "
				"kept up"),
		     .fix = mem_format("systemctl start halbachd"));
	json_array_foreach(json_object_get(status, "interfaces"), i, item)
		exam.native |= !strcmp(field_text(item, "mode"), "native");
	json_array_foreach(json_object_get(status, "interfaces"), i, item)
		examine_interface(&exam, item);
	json_array_foreach(json_object_get(status, "services"), i, item) {
		json_array_foreach(json_object_get(item, "backends"), j, backend) {
			examine_backend(&exam, item, backend);
			json_object_set_new(
				egress, field_text(json_object_get(backend, "path"), "interface"),
				json_true());
		}
	}
	json_object_foreach(egress, name, item)
		examine_link(&exam, links_find(&host->links, name), false);
	json_decref(egress);
	json_array_foreach(json_object_get(status, "warnings"), i, item)
		find_reported(&exam, "status", "halbachd", json_string_value(item),
			      mem_format("%s", ""));
}
