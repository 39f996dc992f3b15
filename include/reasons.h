/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Why packets are dropped, and what else is counted. Positions are part of the map layout. */
#pragma once

#define HB_DROPS(X)                                                                               \
	X(NO_SERVICE, no_service, "no service has that protocol and port on the VIP")             \
	X(NO_BACKEND, no_backend, "no backend of the service takes new flows")                    \
	X(NO_ROUTE, no_route, "the backend's next hop is unknown")                                \
	X(TOO_BIG, too_big, "too big for the path, and no reply could say so")                    \
	X(SLOW_PATH_FULL, slow_path_full, "the slow path was at its limit, or could not send")    \
	X(TTL_EXCEEDED, ttl_exceeded, "the TTL ran out under l2 or NAT forwarding")               \
	X(MALFORMED, malformed, "a header is cut short, or a length is wrong")                    \
	X(FRAGMENT, fragment, "its datagram's first fragment did not come in time")               \
	X(HEADER_CHAIN, header_chain, "more than eight IPv6 extension headers")                   \
	X(NO_HEADROOM, no_headroom, "the driver left no room for a header")                       \
	X(REJECTED, rejected, "no backend takes new flows, and the sender was told so")           \
	X(NO_SESSION, no_session, "it opens no connection, and belongs to no NAT session")        \
	X(NAT_PORTS_FULL, nat_ports_full, "no source port towards the backend was free")          \
	X(NAT_SESSIONS_FULL, nat_sessions_full, "the table of NAT sessions had no room")          \
	X(UNTRANSLATABLE, untranslatable, "NAT has no form for it on the other side")             \
	X(PROXY_OVERTAKEN, proxy_overtaken, "a reset for data that came before its PROXY header") \
	X(DENIED, denied, "allow or deny keeps its client out")                                   \
	X(BLOCKED, blocked, "its client is blocked")                                              \
	X(RATE_LIMITED, rate_limited, "its client has opened more flows than rate_limit allows")

#define HB_EVENTS(X)                                                                              \
	X(FLOWS_REFUSED, flows_refused, "times that the flow table had no room for a flow")       \
	X(SYNS_UNTRACKED, syns_untracked, "SYNs of a flood, forwarded without an entry")          \
	X(TOO_BIG_SENT, too_big_sent, "packets answered with the path's MTU")                     \
	X(ICMP_STEERED, icmp_steered, "ICMP errors sent on to their flow's backend")              \
	X(PINGS_ANSWERED, pings_answered, "echo requests to a VIP")                               \
	X(NEIGHBOURS_ANSWERED, neighbours_answered, "ARP requests and neighbour solicitations")   \
	X(FRAGMENTS_HELD, fragments_held, "fragments that came before their first, and waited")   \
	X(PACKETS_SPLIT, packets_split, "packets cut into fragments to fit the path")             \
	X(OTHER_MAC, other_mac, "frames for a VIP that were sent to another MAC address")         \
	X(HOPS_CUT, hops_cut, "packets with fewer hops, for lack of headroom")                    \
	X(SESSIONS_OPENED, sessions_opened, "new NAT sessions")                                   \
	X(SESSIONS_RECLAIMED, sessions_reclaimed, "half-open or finished sessions that gave way") \
	X(CLIENTS_REFUSED, clients_refused, "times that a persistent client found no room")       \
	X(QUIC_IDS_REFUSED, quic_ids_refused, "times that a QUIC connection id found no room")

#define HB_DROP_ENUMERATOR(constant, name, meaning) HB_DROP_##constant,
#define HB_EVENT_ENUMERATOR(constant, name, meaning) HB_EVENT_##constant,

enum hb_drop {
	HB_DROP_NONE = -1,
	HB_DROPS(HB_DROP_ENUMERATOR) HB_DROP_COUNT
};

enum hb_event {
	HB_EVENTS(HB_EVENT_ENUMERATOR) HB_EVENT_COUNT
};

/* Room for each list, so that appending to it leaves the layout as it is. */
#define HB_COUNTERS_MAX 32

_Static_assert(HB_DROP_COUNT <= HB_COUNTERS_MAX && HB_EVENT_COUNT <= HB_COUNTERS_MAX, "too many");
