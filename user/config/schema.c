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
#define TRUTH CHOICES("false", "true")
#define GLOBAL(member) .offset = offsetof(struct config, member)
#define SERVICE(member) .offset = offsetof(struct service, member)
#define BACKEND(member) .offset = offsetof(struct backend_config, member)

const char *const protocol_names[] = { "tcp", "udp", NULL };
const char *const forward_names[] = {
	"", "gue", "ipip", "l2", "gre", "fou", "", "nat", "dnat", NULL
};

/* That is what is left when the last entry has been commented out. */
static const char blank_allow[] = "it lists nobody; to admit everybody write [], and to refuse "
				  "everybody deny 0.0.0.0/0 and ::/0";

/* clang-format off */
const struct setting config_settings[] = {
	{ "interfaces", .type = &value_interfaces, GLOBAL(interfaces), .max = INTERFACES_MAX },
	{ "xdp.mode", .type = &value_choice, GLOBAL(xdp_mode), "auto",
	  CHOICES("auto", "native", "generic"), .shorthand = true },
	{ "xdp.shared", .type = &value_choice, GLOBAL(xdp_shared), "false", TRUTH },
	{ "flows", .type = &value_number, GLOBAL(flows), "2000000", 16, 100000000 },
	{ "persist_clients", .type = &value_number, GLOBAL(persist_clients), "1000000",
	  16, 100000000 },
	{ "quic_ids", .type = &value_number, GLOBAL(quic_ids), "1000000", 16, 100000000 },
	{ "allow", .type = &value_prefixes, GLOBAL(access.allow), .max = LIST_PREFIXES_MAX,
	  .blank_error = blank_allow },
	{ "deny", .type = &value_prefixes, GLOBAL(access.deny), .max = LIST_PREFIXES_MAX },
	{ "hash_key", .type = &value_text, GLOBAL(hash_key), "halbach", 1, 1024, .secret = true },
	{ "source", .type = &value_addresses, GLOBAL(sources), .max = 2 },
	{ "nat.source", .type = &value_addresses, GLOBAL(nat_sources), .max = 2 * HB_PATH_SOURCES },
	{ "nat.sessions", .type = &value_number, GLOBAL(nat_sessions), "1000000", 16, 30000000 },
	{ "metrics", .type = &value_endpoint, GLOBAL(metrics) },
	{ "announce.arp", .type = &value_choice, GLOBAL(answer_arp), "auto",
	  CHOICES("off", "auto", "on") },
	{ "announce.table", .type = &value_number, GLOBAL(announce_table), "0", 0, INT32_MAX },
	{ "announce.hold_down", .type = &value_duration, GLOBAL(hold_down_ms), "10s", 0, HOUR },
	{ "sync.peers", .type = &value_addresses, GLOBAL(sync_peers), .max = SYNC_MEMBERS_MAX },
	{ "sync.key_file", .type = &value_file, GLOBAL(sync_key_file), NULL, 1, 1024,
	  .secret = true },
	{ "sync.port", .type = &value_number, GLOBAL(sync_port), "6082", 1, UINT16_MAX },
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
	  .help = "the backends' UDP port for gue and fou" },
	{ "backend_port", "backend-port", &value_number, SERVICE(backend_port), "0", 0, UINT16_MAX,
	  .help = "under NAT, the port of backends that give none; 0 is the client's" },
	{ "proxy_protocol", "proxy-protocol", &value_choice, SERVICE(proxy_protocol), "off",
	  CHOICES("off", "v1", "v2"), .help = "under NAT, tell backends the client's address" },
	{ "algorithm", "algorithm", &value_choice, SERVICE(method.algorithm), "maglev",
	  CHOICES("maglev", "rendezvous", "ring"), .help = "how the table is filled" },
	{ "ring_points", "ring-points", &value_number, SERVICE(method.ring_points), "160", 1, 10000,
	  .help = "a ring's points for a backend of weight 100" },
	{ "max_load", "max-load", &value_load, SERVICE(method.max_load), "off",
	  .help = "cap a backend at this multiple of its fair share" },
	{ "table_size", "table-size", &value_prime, SERVICE(table_size), "65537", 7, 1048573,
	  .help = "slots in the table" },
	{ "hash", "hash", &value_choice, SERVICE(hash), "5-tuple",
	  CHOICES("5-tuple", "source"), .help = "what picks a slot" },
	{ "balance", "balance", &value_choice, SERVICE(balance), "hash",
	  CHOICES("hash", "least-connections"), .help = "how a new flow gets its backend" },
	{ "persist", "persist", &value_persistence, SERVICE(persist_ms), "off",
	  SECOND, 30 * 24 * HOUR, .help = "keep a client on its backend until it is silent so long" },
	{ "persist_prefix.ipv4", "persist-prefix-ipv4", &value_prefix_length,
	  SERVICE(persist_prefix[0]), "32", 1, 32, .help = "the bits that make one IPv4 client" },
	{ "persist_prefix.ipv6", "persist-prefix-ipv6", &value_prefix_length,
	  SERVICE(persist_prefix[1]), "64", 1, 128, .help = "and one IPv6 client" },
	{ "quic", "quic", &value_choice, SERVICE(quic), "false", TRUTH,
	  .help = "follow QUIC connections by their ids" },
	{ "allow", "allow", &value_prefixes, SERVICE(access.allow), NULL, 0, LIST_PREFIXES_MAX,
	  .blank_error = blank_allow, .help = "admit only these clients; \"\" admits all" },
	{ "deny", "deny", &value_prefixes, SERVICE(access.deny), NULL, 0, LIST_PREFIXES_MAX,
	  .help = "keep these clients out; \"\" keeps none out" },
	{ "rate_limit", "rate-limit", &value_rate, SERVICE(rate_limit), "off",
	  .help = "the new flows that one client may open" },
	{ "tracking", "tracking", &value_choice, SERVICE(tracking), "true",
	  CHOICES("false", "true", "tcp"), .help = "keep flows on their backend through changes" },
	/* A flow entry's clock wraps after 18 hours. */
	{ "idle.tcp", "idle-tcp", &value_duration, SERVICE(idle_ms[PROTOCOL_TCP]), "3h",
	  SECOND, 12 * HOUR, .help = "forget a TCP flow after this much silence" },
	{ "idle.udp", "idle-udp", &value_duration, SERVICE(idle_ms[PROTOCOL_UDP]), "2m",
	  SECOND, 12 * HOUR, .help = "forget a UDP flow after this much silence" },
	{ "second_chance", "second-chance", &value_choice, SERVICE(second_chance), "false", TRUTH,
	  .help = "let backends pass on packets of connections that they do not have" },
	{ "single_primary", "single-primary", &value_choice, SERVICE(single_primary), "false",
	  TRUTH, .help = "only the one backend that passes its check has connections" },
	{ "drain_timeout", "drain-timeout", &value_duration, SERVICE(drain_timeout_ms), "5m",
	  0, 30 * 24 * HOUR, .help = "how long a removed backend keeps its flows" },
	{ "slow_start", "slow-start", &value_duration, SERVICE(slow_start_ms), "0s", 0, 24 * HOUR,
	  .help = "how long a new or recovered backend's share takes to rise" },
	{ "on_down", "on-down", &value_choice, SERVICE(on_down), "keep", CHOICES("keep", "move"),
	  .help = "what becomes of the TCP flows of a backend that is down" },
	{ "min_healthy", "min-healthy", &value_quorum, SERVICE(min_healthy), "1",
	  1, SERVICE_BACKENDS_MAX, .help = "with fewer, backups serve; then there is a shortage" },
	{ "on_shortage", "on-shortage", &value_choice, SERVICE(on_shortage), "all",
	  CHOICES("all", "drop", "withdraw", "reject"),
	  .help = "who gets new flows in a shortage" },
	{ "check.type", "check", &value_choice, SERVICE(check.type), "auto",
	  .choices = check_type_names, .shorthand = true, .help = "the health check" },
	{ "check.port", "check-port", &value_number, SERVICE(check.port), "0", 0, UINT16_MAX,
	  .help = "the port to check; 0 is the backend's, or the first listed" },
	{ "check.via", "check-via", &value_choice, SERVICE(check.via), "vip",
	  CHOICES("vip", "direct"), .help = "check the VIP, or the backend's own address" },
	{ "check.proxy_protocol", "check-proxy-protocol", &value_choice,
	  SERVICE(check.proxy_protocol), "true", TRUTH,
	  .help = "begin with the service's PROXY header, if it has one" },
	{ "check.interval", "check-interval", &value_duration, SERVICE(check.interval_ms), "1s",
	  50, HOUR, .help = "from one check's start to the next" },
	{ "check.timeout", "check-timeout", &value_duration, SERVICE(check.timeout_ms), "1s",
	  10, MINUTE, .help = "for the whole of a check" },
	{ "check.rise", "check-rise", &value_number, SERVICE(check.rise), "2", 1, 100,
	  .help = "passes in a row that bring a backend back" },
	{ "check.fall", "check-fall", &value_number, SERVICE(check.fall), "3", 1, 100,
	  .help = "failures in a row that take it out" },
	{ "check.path", "check-path", &value_url_path, SERVICE(check.path), "/", 1, 2048,
	  .secret = true, .help = "what an HTTP check asks for" },
	{ "check.host", "check-host", &value_host, SERVICE(check.host), NULL, 1, 253,
	  .help = "its Host header and TLS name, in place of the address" },
	{ "check.status", "check-status", &value_statuses, SERVICE(check.status), "200-399", 1, 64,
	  .help = "HTTP statuses that pass" },
	{ "check.drain_status", "check-drain-status", &value_statuses, SERVICE(check.drain_status),
	  NULL, 0, 64, .help = "HTTP statuses by which a backend asks to be drained" },
	{ "check.verify", "check-verify", &value_choice, SERVICE(check.verify), "true", TRUTH,
	  .help = "verify the certificate" },
	{ "check.ca_file", "check-ca-file", &value_file, SERVICE(check.ca_file), NULL, 1, 1024,
	  .help = "authorities to trust, in place of the system's" },
	{ "check.send", "check-send", &value_bytes, SERVICE(check.send), .secret = true,
	  .help = "what a tcp or udp check sends: text like 'PING\\r\\n', or hex:0a0b" },
	{ "check.expect", "check-expect", &value_bytes, SERVICE(check.expect), .secret = true,
	  .help = "what the answer must contain" },
	{ "check.query", "check-query", &value_question, SERVICE(check.query),
	  .help = "what a dns check asks, like \"example.com AAAA\"" },
	{ 0 },
};

const struct setting backend_settings[] = {
	{ "weight", .type = &value_number, BACKEND(weight), "100", 0, UINT16_MAX },
	{ "state", .type = &value_choice, BACKEND(draining), "up", CHOICES("up", "draining") },
	{ "backup", .type = &value_choice, BACKEND(backup), "false", TRUTH },
	{ "server_id", .type = &value_server_id, BACKEND(server_id), "none" },
	{ 0 },
};
/* clang-format on */
