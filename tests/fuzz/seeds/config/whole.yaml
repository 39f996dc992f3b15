interfaces: [eth0, eth1.100]
xdp: {mode: native, shared: true}
flows: 1000
hash_key: "k: \u00e9"
source: [10.0.1.2, "2001:db8:1::2"]
metrics: "[::1]:9465"
announce: {arp: "on", table: 100, hold_down: 1m}
services:
  web: &web
    vips: [192.0.2.10, "2001:db8:f::10"]
    ports: [80, 8000-8100]
    protocols: [tcp, udp]
    algorithm: ring
    max_load: 1.05
    min_healthy: 50%
    idle: {tcp: 1h30m, udp: 2.5s}
    check: {type: https, path: /up, host: a.example, status: [200-299], drain_status: 503, expect: ok}
    backends: [10.0.1.11, {address: 10.0.1.12, weight: 200, state: draining, backup: true}]
  dns: {<<: *web, ports: any, check: {type: dns, port: 53, query: a.example AAAA}}
  hops: {vips: 192.0.2.11, ports: 1, second_chance: true, check: {send: "hex:0a0b"}}
