/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * NAT. A request goes from the client to the backend, and a reply back. Each finds its translation
 * with one cache miss:
 *
 * `hb_sessions` has each session in the slot that its replies hash to, or in one of the next few.
 * Its source port is chosen so that the slot is free.
 *
 * `hb_requests` has an entry for each session, by the hash of its requests. The entry holds the
 * translation, which also leads to the session.
 */
#pragma once

#include "flow.h"

/* Sessions count time in 1/256 s. */
#define HB_NAT_TIME_SHIFT 10
#define HB_NAT_SECOND ((1 << HB_NAT_TIME_SHIFT) * 1000 / HB_TICK_MS)

enum hb_session_flag {
	HB_SESSION_UDP = 1,
	HB_SESSION_ANSWERED = 2, /* by a SYN-ACK, or by a datagram */
	HB_SESSION_ESTABLISHED = 4, /* UDP: it is more than one exchange */
	HB_SESSION_SYN_AGAIN = 8, /* a repeated SYN; once established, that of another connection */
	HB_SESSION_CLIENT_FIN = 16,
	HB_SESSION_BACKEND_FIN = 32,
	HB_SESSION_TIME_WAIT = 64, /* the backend closed first, and so remembers the ports */
	HB_SESSION_RESET = 128,
	HB_SESSION_PROXY_DUE = 256, /* the backend has not acknowledged the PROXY header */
	HB_SESSION_PROXY_SENT = 512, /* and nothing shows that it was lost */
	HB_SESSION_CHALLENGED = 1024, /* the backend has an earlier handshake on its ports */
	HB_SESSION_REAL = 2048, /* the client has reset that one, as a flood's would not */
	HB_SESSION_QUERIES = 4096, /* UDP: each request gets one answer. It is never established. */
	HB_SESSION_SETTLED = 8192, /* and each has had it */
	HB_SESSION_FOREIGN = 16384, /* it is from a peer, and no packet of it has come here since */
};

#define HB_SESSION_PROXY (HB_SESSION_PROXY_DUE | HB_SESSION_PROXY_SENT)
#define HB_SESSION_FINS (HB_SESSION_CLIENT_FIN | HB_SESSION_BACKEND_FIN)
/* The flags of a slot that is being filled. It has no backend. */
#define HB_SESSION_BUSY 0x8000

enum hb_session_trait {
	HB_SESSION_CLIENT_IPV6 = 1,
	HB_SESSION_BACKEND_IPV6 = 2,
	HB_SESSION_BY_DETOUR = 4, /* the client's device is reached that way (detour.h) */
	HB_SESSION_TO_HOST = 8, /* the backend is this host */
	HB_SESSION_PROXY_V2 = 16,
	HB_SESSION_DIRECT = 32, /* it is to the backend's own address, from a port that was taken */
	HB_SESSION_TO_DETOUR = 64, /* the backend's device is reached that way */
};

/* Ports are the four bytes of a request's TCP or UDP header. */
struct hb_session {
	/* Written by compare-and-swap, and 0 in a free slot: time (32 bits), backend, flags. */
	__u64 word;
	__u32 inner_ports; /* between the balancer and the backend */
	__u8 source; /* an index into the sources, or 0 if the client's address is kept */
	__u8 traits;
	__u8 proxy_size; /* of its PROXY header, or 0 */
	__u8 proxy_passed; /* segments that have followed it bare, less the resets for those */
	__u32 ports;
	/*
	 * What the backend has last acknowledged; at first, what follows the client's SYN. For UDP,
	 * this and `awaited_seq` count queries and their answers.
	 */
	__u32 client_seq;
	/* Replies go back the way that the last request came. */
	__u8 macs[12]; /* its sender's, then the one that it was sent to */
	__u32 ifindex;
	__u32 tags; /* as in struct hb_path */
	/* What follows the backend's SYN; once established, the client's last SYN or FIN. */
	__u32 awaited_seq; /* in a foreign session, its origin and generation (sync.h) */
	__be32 client[4];
	__be32 vip[4];
};

#define HB_SESSION_REACH 4
/* Of a table that has had to take sessions whose ports were chosen for another. */
#define HB_SESSION_REACH_MAX 32

HB_INLINE __u64 hb_session_pack(__u32 time, __u32 backend, __u32 flags)
{
	return (__u64)time << 32 | backend << 16 | flags;
}

HB_INLINE __u32 hb_session_backend(__u64 word)
{
	return (__u32)word >> 16 & (HB_BACKEND_IDS - 1);
}

/* It is negative when another CPU has read the clock later and got there first. */
HB_INLINE __s32 hb_session_age(__u64 word, __u32 now)
{
	return (__s32)(now - (__u32)(word >> 32));
}

HB_INLINE bool hb_session_is_closed(__u64 word)
{
	return word & HB_SESSION_RESET || (word & HB_SESSION_FINS) == HB_SESSION_FINS;
}

/* Whether peers hear of it. A handshake may be a flood's. */
HB_INLINE bool hb_session_is_shared(__u64 word)
{
	return word & (HB_SESSION_UDP | HB_SESSION_ESTABLISHED);
}

#define HB_LONG_STAMP_SHIFT 2

/* A request entry's stamp lasts two to this power of ticks: little beside the time to be idle. */
HB_INLINE __u32 hb_stamp_shift(__u32 idle_ticks)
{
	return idle_ticks >= HB_LONG_IDLE_TICKS ? HB_LONG_STAMP_SHIFT : 0;
}

/* A handshake has as long as SYNs are repeated, and a closed connection as long as TIME-WAIT. */
HB_INLINE bool hb_session_expired(__u64 word, const struct hb_backend *backend, __u32 now)
{
	__s32 ticks = backend->idle[0];

	if (word & HB_SESSION_UDP)
		ticks = backend->idle[1];
	else if (!(word & HB_SESSION_ESTABLISHED) || hb_session_is_closed(word))
		ticks = HB_CLOSED_TICKS;
	/* Requests bring the time up to date only with a new stamp. */
	return hb_session_age(word, now) > (ticks + (1 << hb_stamp_shift(ticks)))
						   << HB_NAT_TIME_SHIFT;
}

/* After this much silence. Linux's own NAT waits as long for a datagram's first answer. */
#define HB_RECLAIM_CLOSED (4 * HB_NAT_SECOND)
#define HB_RECLAIM_SETTLED (2 * HB_NAT_SECOND)
#define HB_RECLAIM_UNANSWERED (30 * HB_NAT_SECOND)

/* The backend has closed, and its client has been silent for longer than the backend would wait. */
HB_INLINE bool hb_session_is_abandoned(__u64 word, __u32 now)
{
	return word & HB_SESSION_BACKEND_FIN &&
	       hb_session_age(word, now) > HB_CLOSED_TICKS << HB_NAT_TIME_SHIFT;
}

/* Never an established one, and never one whose ports the backend has in TIME-WAIT. */
HB_INLINE bool hb_session_may_give_way(__u64 word, __u32 now, bool to_udp)
{
	__s32 age = hb_session_age(word, now);

	if (word & HB_SESSION_QUERIES)
		return to_udp && age >= (word & HB_SESSION_SETTLED ? HB_RECLAIM_SETTLED
								   : HB_RECLAIM_UNANSWERED);
	if (word & HB_SESSION_UDP)
		return to_udp && !(word & (HB_SESSION_ESTABLISHED | HB_SESSION_ANSWERED)) &&
		       age >= HB_RECLAIM_UNANSWERED;
	if (!(word & HB_SESSION_ESTABLISHED) || hb_session_is_abandoned(word, now))
		return true;
	return hb_session_is_closed(word) && age >= HB_RECLAIM_CLOSED &&
	       (word & (HB_SESSION_TIME_WAIT | HB_SESSION_RESET)) != HB_SESSION_TIME_WAIT;
}

HB_INLINE __u32 hb_ports_swap(__u32 ports)
{
	return ports << 16 | ports >> 16;
}

HB_INLINE __u32 hb_session_protocol(__u64 word)
{
	return word & HB_SESSION_UDP ? 17 : 6;
}

HB_INLINE struct hb_tuple hb_session_request(const struct hb_session *session, __u64 word)
{
	return (struct hb_tuple){ session->client, session->vip, session->ports,
				  hb_session_protocol(word),
				  session->traits & HB_SESSION_CLIENT_IPV6 };
}

/*
 * `hash` is 0 while the entry is free, and HB_REQUEST_BUSY while it is being filled.
 *
 *   63          32 31    17 16    9 8     0
 *   | inner ports | backend | source | stamp |
 *
 * Requests that have the entry's stamp need no look at the session. A stamp is made of the time and
 * of the way that the request came, and is never 0.
 */
struct hb_request {
	__u64 hash;
	__u64 value;
};

#define HB_REQUEST_BUSY 2
#define HB_REQUEST_STAMP 0x1ff
#define HB_LINE_REQUESTS 4
#define HB_REQUEST_REACH 12 /* lines */
#define HB_REQUEST_STRIDE_MAX 17

struct hb_request_line {
	struct hb_request requests[HB_LINE_REQUESTS];
};

HB_INLINE __u64 hb_request_hash(const volatile struct hb_key *secret, const struct hb_tuple *tuple)
{
	return hb_hash_tuple(secret, tuple) | 1;
}

/*
 * How far from its home an entry's line of that rank is. After the neighbour each hash has a stride
 * of its own, since runs of full lines would otherwise join up.
 */
HB_INLINE __u32 hb_request_offset(__u64 hash, __u32 rank)
{
	return rank < 2 ? rank : rank * (HB_REQUEST_STRIDE_MAX - (hash >> 1 & 15));
}

/* The order in which entries are taken. */
HB_INLINE __u32 hb_request_index(__u64 hash, __u32 home, __u32 step)
{
	return (home + hb_request_offset(hash, step / HB_LINE_REQUESTS)) * HB_LINE_REQUESTS +
	       step % HB_LINE_REQUESTS;
}

/* Without a stamp. */
HB_INLINE __u64 hb_request_pack(const struct hb_session *session, __u32 backend)
{
	return (__u64)session->inner_ports << 32 | backend << 17 | session->source << 9;
}

HB_INLINE __u32 hb_request_backend(__u64 value)
{
	return (__u32)value >> 17;
}

HB_INLINE __u8 hb_request_source(__u64 value)
{
	return value >> 9;
}

/* The bits that tell which session an entry is for. */
#define HB_REQUEST_SESSION 0xffffffff0001fe00

#define HB_NAT_SOURCES 256
#define HB_NAT_PORT_MIN 1024

/* An address to send from. It stays as it is while a path or a session names it. */
struct hb_nat_source {
	struct hb_addr address;
	/* Its ports run on from the first, and from 65535 to HB_NAT_PORT_MIN. */
	__u16 first_port;
	__u16 port_count;
	__u8 ports_skipped; /* between two of its own, for the peers that share the address */
	__u8 reprieve; /* sweeps that it outlasts unnamed, while a peer's session is put in */
	__u16 unused[3];
};

#define HB_NAT_ROUTERS 1024

/* For the next daemon: the MAC address that sessions have for a router. */
struct hb_nat_router {
	struct hb_addr address; /* with family 0 after the last */
	__u32 ifindex;
	__u8 mac[6];
	__u16 client_family;
};

/* A part of the global variable. */
struct hb_nat {
	__u32 client_mtu; /* the smallest among the devices that requests come in on */
	__u32 loop_ifindex; /* the end of the detour that runs this program, or 0 */
	__u32 entry_ifindex; /* its other end */
	__u32 pair_number; /* which gives the two their names */
	__u16 first_local_port; /* of those that the host gives its own sockets */
	__u16 last_local_port;
	__u32 unused[11];
	struct hb_nat_source sources[HB_NAT_SOURCES];
	__u8 has_backend[1 << 14]; /* by hb_cache_hash(): replies may come from such an address */
	struct hb_nat_router routers[HB_NAT_ROUTERS];
	/* For the next daemon: a bit for each of the host's ports that one has reserved. */
	__u64 reserved[65536 / 64];
};

HB_INLINE const __be32 *hb_session_source(const struct hb_session *session,
					  const struct hb_nat *nat)
{
	return session->source ? nat->sources[session->source].address.word : session->client;
}

/* `backend` is the address of the one that the word names. */
HB_INLINE struct hb_tuple hb_session_reply(const struct hb_session *session, __u64 word,
					   const struct hb_nat *nat, const __be32 *backend)
{
	return (struct hb_tuple){ backend, hb_session_source(session, nat),
				  hb_ports_swap(session->inner_ports), hb_session_protocol(word),
				  session->traits & HB_SESSION_BACKEND_IPV6 };
}
