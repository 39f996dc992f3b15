// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Every setting there is. The order of each list of choices is that of its enum. */
#include "config/config.h"

#define SECOND 1000U
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)

#define CHOICES(...)                     \
	.choices = (const char *const[]) \
	{                                \
		__VA_ARGS__, NULL        \
	}
#define GLOBAL(member) .offset = offsetof(struct config, member)
#define SERVICE(member) .offset = offsetof(struct service, member)
#define BACKEND(member) .offset = offsetof(struct backend, member)

const char *const protocol_names[] = { "tcp", "udp", NULL };
const char *const forward_names[] = { "", "gue", "ipip", "l2", NULL };

/* clang-format off */
const struct setting config_settings[] = {
	{ "interfaces", .type = &value_interfaces, GLOBAL(interfaces), .max = INTERFACES_MAX },
	{ "xdp.mode", .type = &value_choice, GLOBAL(xdp_mode), "auto",
	  CHOICES("auto", "native", "generic"), .shorthand = true },
	{ "flows", .type = &value_number, GLOBAL(flows), "2000000", 16, 100000000 },
	{ "hash_key", .type = &value_text, GLOBAL(hash_key), "halbach", 1, 1024, .secret = true },
	{ "source", .type = &value_addresses, GLOBAL(sources), .max = 2 },
	{ "announce.arp", .type = &value_choice, GLOBAL(answer_arp), "auto",
	  CHOICES("off", "auto") },
	{ 0 },
};

const struct setting service_settings[] = {
	{ "vips", "vip", &value_addresses, SERVICE(vips), NULL, 1, COMBINATIONS_MAX,
	  .help = "the addresses that clients connect to" },
	{ "ports", "port", &value_ports, SERVICE(ports), NULL, 1, COMBINATIONS_MAX,
	  .help = "ports, ranges like 8000-8100, or any" },
	{ "protocols", "protocol", &value_choices, SERVICE(protocols), "tcp", 1,
	  .choices = protocol_names, .help = "what is served on those ports" },
	{ "forward", "forward", &value_choice, SERVICE(forward), "gue",
	  .choices = forward_names, .help = "how packets reach a backend" },
	{ "tunnel_port", "tunnel-port", &value_number, SERVICE(tunnel_port), "6080", 1, UINT16_MAX,
	  .help = "the backends' UDP port for GUE" },
	{ "algorithm", "algorithm", &value_choice, SERVICE(algorithm), "maglev",
	  CHOICES("maglev"), .help = "how the table is filled" },
	{ "table_size", "table-size", &value_prime, SERVICE(table_size), "65537", 7, 1048573,
	  .help = "slots in the table" },
	{ "hash", "hash", &value_choice, SERVICE(hash), "5-tuple",
	  CHOICES("5-tuple", "source"), .help = "what picks a slot" },
	{ "tracking", "tracking", &value_choice, SERVICE(tracking), "true",
	  CHOICES("false", "true", "tcp"), .help = "keep flows on their backend through changes" },
	/* A flow entry's clock wraps after 18 hours. */
	{ "idle.tcp", "idle-tcp", &value_duration, SERVICE(idle_ms[PROTOCOL_TCP]), "3h",
	  SECOND, 12 * HOUR, .help = "forget a TCP flow after this much silence" },
	{ "idle.udp", "idle-udp", &value_duration, SERVICE(idle_ms[PROTOCOL_UDP]), "2m",
	  SECOND, 12 * HOUR, .help = "forget a UDP flow after this much silence" },
	{ "drain_timeout", "drain-timeout", &value_duration, SERVICE(drain_timeout_ms), "5m",
	  0, 30 * 24 * HOUR, .help = "how long a removed backend keeps its flows" },
	{ "check.type", "check", &value_choice, SERVICE(check_type), "none",
	  CHOICES("none"), .shorthand = true, .help = "the health check" },
	{ 0 },
};

const struct setting backend_settings[] = {
	{ "weight", .type = &value_number, BACKEND(weight), "100", 0, UINT16_MAX },
	{ "state", .type = &value_choice, BACKEND(draining), "up", CHOICES("up", "draining") },
	{ 0 },
};
/* clang-format on */
