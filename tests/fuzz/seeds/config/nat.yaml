interfaces: [eth0]
nat:
  source: [10.0.1.5, "2001:db8:1::5"]
  sessions: 200000
services:
  web:
    vips: [10.0.1.2]
    ports: [443]
    forward: nat
    backend_port: 8443
    proxy_protocol: v2
    check:
      type: http
      port: 8081
      proxy_protocol: false
    backends:
      - 10.0.1.2
      - 10.0.1.11:8443
      - "[2001:db8:1::11]:8443"
      - {address: 10.0.1.12, port: 8444, weight: 200}
  dns:
    vips: [10.0.1.2]
    ports: [53]
    protocols: [udp]
    forward: dnat
    proxy_protocol: off
    backends: [10.0.1.11:5353]
