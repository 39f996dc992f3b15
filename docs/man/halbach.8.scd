halbach(8)

# NAME

halbach - control the Halbach load balancer, or ready a backend

# SYNOPSIS

*halbach* [*--socket* _PATH_] [*--json*] _COMMAND_

# DESCRIPTION

When a change returns, it is forwarding and stored. Repeating it succeeds. *--help* lists a command's
options, *--json* prints for programs, and *--version* the version. The socket is *$HALBACH_SOCKET*,
or _/run/halbach/control.sock_.

# CHANGING

*service add* _NAME_ *--vip* _ADDRESS_ *--port* _PORT_ [*--backend* _ADDRESS_]..., *service set* _NAME_, *service remove* _NAME_
	Each setting of *halbach.yaml*(5) is an option, such as *--forward l2* or *--check-path /up*.
	Here and in *reload* and *config reset*, *--force* lets open flows break, as between direct return and NAT.

*backend add*, *backend set* _SERVICE_ _ADDRESS_... [*--weight* _N_] [*--backup* | *--primary*] [*--server-id* _HEX_]
	In these and the next two, *--all* may replace _SERVICE_. Under NAT an _ADDRESS_ may have a port; except in
	*backend add*, a bare one stands for all its ports.

*backend drain*, *backend enable* _SERVICE_ _ADDRESS_... [*--wait* [*--timeout* _TIME_]]
	Stop and resume new flows. *--wait* returns once its flows have ended, or it is up.

*backend remove* _SERVICE_ _ADDRESS_... [*--now*]
	Its flows stay until *drain_timeout*, unless *--now* is given.

*backend replace* _SERVICE_ *--file* _FILE_ [*--allow-empty*]
	Replace all backends at once, from lines of "_ADDRESS_ [_WEIGHT_]", or a YAML or JSON list.

*block* _PREFIX_... [*--for* _TIME_], *unblock* _PREFIX_..., *block list*
	Drop a client's packets to every service, those of open flows too. A block outlasts restarts.

*reload* [*--dry-run* [_FILE_]] [*--allow-empty*]
	Read the file again, or show what that would change, and which open flows it would break.

*config show*, *config diff*, *config reset*
	Print what runs; print what commands have changed; drop that.

*config check* _FILE_ [*--interface* _DEV_]
	Validate a file, with no daemon or privilege.

*withdraw*, *announce*
	Take this balancer out of the fleet, and put it back. It keeps forwarding.

*detach*
	Withdraw, and remove all that was added to the host, and put offloads back. It needs no daemon.

# LOOKING

*status*, *service list*, *backend list* [_SERVICE_], *stats*, *table* _SERVICE_
	State, counters, and a table as the kernel has it. *status* is the default.

*top* [*--clients*] [*--interval* _TIME_]
	Live rates, shares and states; or the busiest clients, which it prints once if there is no terminal.

*which* *tcp*|*udp* _SOURCE_:_PORT_ _VIP_:_PORT_ [*--connection-id* _HEX_]
	Where a flow goes, or why it is refused.

*flows* [_SERVICE_] [*--backend* _ADDRESS_[:_PORT_]] [*--client* _CIDR_] [*--limit* _N_]
	List NAT sessions and persistent clients: 1,000 of each, or up to 100,000 with *--limit*.

*events* [*--since* _TIME_] [*--follow*]
	Recent changes. _TIME_ is a duration like 10m, or a local time like 14:30.

*capture* [*--output* _FILE_] [*--service* _NAME_] [*--client* _CIDR_] [*--drops*] [*--count* _N_] [*--duration* _TIME_] [*--rate* _N_] [*--interface* _DEV_]
	Write the packets for VIPs as pcapng, each with its fate as its comment. It needs root.

*doctor* [*--vip* _VIP_]... [*--port* _N_] [*--protocol* *tcp*|*udp*] [*--forward* _MODE_] [*--from* _ADDRESS_]... [*--tunnel-port* _N_]...
	On a balancer or a backend: name what stops packets, and the fix. The options say what a backend
	must serve. With *--forward nat* or *dnat* it needs no *--vip*.

*ready* [*--wait* [*--timeout* _TIME_]]
	Succeed if this balancer should get traffic.

*simulate*
	Compare the hashing algorithms, with no daemon or privilege.

# ON A BACKEND

*receiver up* *--dev* _DEV_ *--vip* _VIP_... [*--from* _CIDR_]... [*--tunnel-port* _N_]... [*--mtu* _N_] [*--save*]
	Take the VIPs, keep quiet about them in ARP, and unwrap tunnel packets from those sources. *--save*
	writes a systemd unit that does so at boot.

*receiver add*, *receiver remove* *--dev* _DEV_ [*--vip* _VIP_]... [*--from* _CIDR_]... [*--tunnel-port* _N_]...
	Change a part of the receiver, and of its saved unit. *add* starts one if need be, and takes *--mtu*
	and *--save* too.

*receiver status*, *receiver down* *--dev* _DEV_
	Show its counters; remove all that it added.

# EXIT STATUS

0 for done, 1 for failed, 2 for misuse, 3 if a wait timed out.

# SEE ALSO

*halbachd*(8), *halbach.yaml*(5), and the manual in _share/doc/halbach_.
