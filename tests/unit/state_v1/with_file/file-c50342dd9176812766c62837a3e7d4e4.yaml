interfaces: [eth0]
services:
  web:
    vips: [192.0.2.10]
    ports: [81]
    check: none
    second_chance: true
    backends: [10.0.1.11, 10.0.1.12, 10.0.1.13, {address: 10.0.1.14, weight: 50}]
  old:
    vips: [192.0.2.10]
    ports: [82]
    check: none
    backends: [10.0.1.11]
  deploy:
    vips: [192.0.2.10]
    ports: [83]
    check: {type: tcp, via: direct, port: 9}
    backends: [10.0.1.11, {address: 10.0.1.12, weight: 7, backup: true}]
