halbach.yaml(5)

# NAME

halbach.yaml - configuration of the Halbach load balancer

# DESCRIPTION

Only *interfaces*, and a service's *vips* and *ports*, are required. A list of one may be a plain value.
Durations have a unit, as in 500ms or 1h30m. Below, *a.b* means the key *b* inside *a*, and the default
follows in brackets. A file with any error is refused whole.

```
interfaces: [eth0]
services:
  web:
    vips: [192.0.2.10, "2001:db8:f::10"]
    ports: [80, 443]
    backends:
      - 10.0.1.11
      - {address: 10.0.1.12, weight: 200}
```

# GLOBAL SETTINGS

*interfaces*
	Where clients' packets arrive.

*xdp.mode* [auto], *xdp.shared* [false]
	native, generic or auto; and whether to attach through libxdp's dispatcher.

*flows* [2000000]
	The flow table's rated capacity, at 40 bytes a flow.

*persist_clients* [1000000], *quic_ids* [1000000]
	The rated capacity for persistent clients and for learnt QUIC ids, at 64 bytes each.

*allow*, *deny*
	As in a service, but for all. A client must pass both.

*hash_key*
	Any text. Balancers that share VIPs need the same. One is built in.

*source*
	The outer source address for each family, in place of the route's.

*nat.source*, *nat.sessions* [1000000]
	The addresses that forward: nat sends from in place of the route's, up to 16 of each family; and how
	many sessions there can be.

*metrics*
	The address and port on which to serve Prometheus.

*announce.arp* [auto]
	Answer ARP for on-link VIPs unless another host does; or on, or off.

*announce.table*, *announce.hold_down* [10s]
	The kernel table in which to keep a route for each VIP that is ready, and how long one stays out
	after a fault.

*sync.peers*, *sync.key_file*, *sync.port* [6082]
	Up to 32 balancers that share their flows, which may include this host; the file with the key that
	they have in common; and their TCP port.

# SERVICES

*vips*, *ports*, *protocols* [tcp]
	Addresses; ports, ranges or any; tcp and udp.

*forward* [gue], *tunnel_port* [6080]
	gue, fou, gre, ipip or l2; and the backends' UDP port for the first two. Or nat, which translates
	both addresses, or dnat, which keeps the client's.

*backend_port* [0], *proxy_protocol* [off]
	Under nat and dnat: the port of backends that give none, with 0 for the client's; and v1 or v2 to begin
	each TCP connection with a PROXY header.

*algorithm* [maglev], *table_size* [65537], *ring_points* [160], *max_load* [off]
	maglev, rendezvous or ring; a prime; a ring's points for weight 100; a cap on a backend's share, as a
	multiple of the fair one.

*hash* [5-tuple]
	Or source, for one backend for each client address.

*balance* [hash]
	Or least-connections, which goes by weight.

*persist* [off], *persist_prefix.ipv4* [32], *persist_prefix.ipv6* [64]
	Keep a client on its backend until it has been silent that long; and the bits that make one client.

*quic* [false]
	Route UDP by QUIC connection id: by a backend's *server_id*, or else by the ids that it learns.

*allow*, *deny*
	Lists of prefixes. The longest that has the client decides. If *allow* has any, others are refused.

*rate_limit* [off]
	The new flows that one client may open, like 100/s, 20/m or 500/h.

*tracking* [true], *idle.tcp* [3h], *idle.udp* [2m]
	Keep flows on their backend through changes (true, false or tcp), until so much silence.

*second_chance* [false]
	Let backends pass on packets of connections that they do not have. It implies rendezvous.

*single_primary* [false]
	Only the one backend that passes its check has connections. A former primary's are reset, and clients
	are rejected while there is none. It implies on_shortage: reject and on_down: move.

*drain_timeout* [5m], *slow_start* [0s]
	How long a removed backend keeps its flows, and a new one's share takes to rise.

*on_down* [keep]
	Or move: what becomes of the TCP flows of a backend that is down.

*min_healthy* [1], *on_shortage* [all]
	With fewer, a count or a percentage, backups serve. If that is not enough: all, drop, withdraw,
	or reject, which answers new flows with a TCP reset or an ICMP port unreachable.

*backends*
	Addresses, or mappings of *address*, *weight* [100], *state* (up or draining), *backup* [false] and
	*server_id*, which is in hex.
	Under nat and dnat each may have a *port*, also written as 10.0.1.11:8443 or "[2001:db8::11]:8443".

# HEALTH CHECKS

*check.type* [auto]
	tcp, http, https, dns, udp, ping or none. It is dns for UDP port 53, and otherwise tcp. Any other
	service without TCP must choose.

*check.port*, *check.via* [vip]
	By default the first port, at the VIP and through the tunnel; or direct. Under nat and dnat it is always
	direct, and by default to the backend's port.

*check.proxy_protocol* [true]
	Whether a check over TCP begins with the service's PROXY header, if it has one.

*check.interval* [1s], *check.timeout* [1s], *check.rise* [2], *check.fall* [3]
	The pace, and how many results in a row change a backend's health.

*check.path* [/], *check.host*, *check.status* [200-399], *check.drain_status*
	For HTTP: the request, and the statuses that pass or ask for a drain.

*check.verify* [true], *check.ca_file*
	For HTTPS.

*check.send*, *check.expect*, *check.query*
	What to send and what the answer must contain, as text or hex:0a0b; and a DNS question.

# SEE ALSO

*halbachd*(8), *halbach*(8), and the manual in _share/doc/halbach_.
