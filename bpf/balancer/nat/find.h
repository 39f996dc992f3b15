/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The stages that find a packet's session: as a reply, or as a request. */
#pragma once

#include "balancer/flows/heir.h"
#include "balancer/nat/host.h"
#include "balancer/nat/marks.h"
#include "balancer/nat/sessions.h"
#include "balancer/nat/tcp.h"
#include "lib/icmp.h"

/* An error need quote no more than eight bytes of it. */
static __always_inline __u32 transport_size_wanted(const struct packet_ctx *pkt, __u32 room)
{
	if (pkt->ip.offset)
		return 0;
	if (pkt->protocol == IPPROTO_UDP || (pkt->icmp_error && room < sizeof(struct tcphdr)))
		return sizeof(struct udphdr);
	return room < TRANSPORT_HEADER_MAX ? sizeof(struct tcphdr) : TRANSPORT_HEADER_MAX;
}

/* What follows a TCP header without options is data, which a PROXY header may displace. */
static __always_inline void transport_leave_out_data(struct nat_ctx *nat)
{
	union transport_header *header = &nat->transport;

	if (nat->transport_size > header->tcp.doff * 4 &&
	    nat->transport_size > sizeof(header->tcp)) {
		nat->transport_size = sizeof(header->tcp);
		header->option_kind = header->option_size = header->mss = 0;
	}
}

/* Returns whether the packet's transport header is sound. */
__noinline int nat_begin(struct xdp_md *ctx, const struct packet_ctx *pkt, struct nat_ctx *nat)
{
	__u32 start;
	__u32 size;

	if (!pkt || !nat || !nat_is_on())
		return false;
	start = pkt->ip.header_size +
		(pkt->icmp_error ? pkt->icmp_start + sizeof(struct icmp_header) : 0);
	size = transport_size_wanted(pkt, pkt->ip.length - start);
	nat_flow_set(&nat->flow, packet_tuple(pkt));
	nat->place = nat->request_place = 0;
	nat->opened = nat->direct = false;
	nat->edit = DATA_KEPT;
	nat->now = nat_now();
	nat->tracked = !pkt->icmp_error && !pkt->ip.offset && pkt->slot == PACKET_SLOT_RECEIVED;
	nat->transport_size = size;
	__builtin_memset(&nat->transport, 0, sizeof(nat->transport));
	if (size && (start + size > pkt->ip.length ||
		     !frame_load(ctx, packet_start(pkt) + start, &nat->transport, size,
				 sizeof(nat->transport))))
		return false;
	transport_leave_out_data(nat);
	return !nat->tracked || !nat_is_tcp(nat) ||
	       (nat->transport.tcp.doff >= sizeof(struct tcphdr) / 4 &&
		nat_data_size(pkt, nat) >= 0);
}

/* Returns whether the place still has the session with the replies in `nat->reply`. */
__noinline int nat_copy_session(struct nat_ctx *nat, __u32 place)
{
	const struct hb_session *session = place && nat_is_on() ? session_at(place) : NULL;

	if (!nat || !session)
		return false;
	header_copy(&nat->session, session, sizeof(*session));
	/* Another CPU may have given the slot to a new session meanwhile. */
	asm volatile("" : : : "memory");
	if (!hb_session_backend(nat->session.word) || READ_ONCE(session->word) == HB_SESSION_BUSY ||
	    !nat_flow_is(&nat->reply, session_reply(&nat->session, nat->session.word)))
		return false;
	nat->place = place;
	return true;
}

/* Copies that session. Returns whether there is one. */
static __always_inline bool nat_take_session(struct nat_ctx *nat)
{
	__u32 place = session_find_reply(&nat->reply);

	/* The daemon may just have moved it to the new table. */
	return nat_copy_session(nat, place) ||
	       (place & PLACE_OLD && nat_copy_session(nat, session_find_reply(&nat->reply)));
}

/* What is sent from this host comes by the detour. From anywhere else it is forged. */
static __always_inline bool reply_has_right_way(const struct xdp_md *ctx,
						const struct packet_ctx *pkt,
						const struct nat_ctx *nat)
{
	return !(nat->session.traits & HB_SESSION_TO_HOST) || detour_brought(ctx) ||
	       pkt->slot == PACKET_SLOT_REPLAYED;
}

static __always_inline bool reply_find(struct xdp_md *ctx, const struct packet_ctx *pkt,
				       struct nat_ctx *nat)
{
	if (!nat_take_session(nat) || !reply_has_right_way(ctx, pkt, nat))
		return false;
	if (!nat->tracked || !nat_is_tcp(nat))
		return true;
	/* The client has a connection straight to the backend. Its next SYN gets another port. */
	if (!nat->session.source && tcp_reply_shows_other(nat)) {
		session_change(nat->place, &nat->session, HB_SESSION_CHALLENGED, 0);
		return false;
	}
	if (tcp_reply_belongs(pkt, nat))
		return true;
	/* The client has used its port again, to connect straight to the backend. */
	if (!nat->session.source && nat->session.word & (HB_SESSION_ESTABLISHED | HB_SESSION_RESET))
		session_end(nat->place, &nat->session);
	return false;
}

static __always_inline void packet_join_session(struct packet_ctx *pkt, const struct nat_ctx *nat)
{
	pkt->backend = hb_session_backend(nat->session.word);
	pkt->service = backend_get(pkt->backend)->word >> HB_BACKEND_SERVICE_SHIFT;
}

__noinline int stage_nat_reply(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	struct nat_ctx *nat = nat_ctx_get(pkt);

	if (!nat || !nat_may_reply(pkt->ip.source.word, ip_is_ipv6(&pkt->ip)) ||
	    (pkt->local && detour_will_take(ctx)) || !nat_begin(ctx, pkt, nat))
		return STEP_NEXT;
	nat->reply = nat->flow;
	/* To a source that the host lacks it would be dropped, before the detour could take it. */
	if (detour_will_take(ctx))
		return nat_take_session(nat) ? STEP_PASS : STEP_NEXT;
	if (!reply_find(ctx, pkt, nat))
		return STEP_NEXT;
	pkt->is_reply = true;
	packet_join_session(pkt, nat);
	header_copy(pkt->client.word, nat->session.client, sizeof(pkt->client.word));
	pkt->client.family = nat->session.traits & HB_SESSION_CLIENT_IPV6 ? HB_IPV6 : HB_IPV4;
	return STEP_SESSION;
}

/* Finds the session of the packet as a request, by its exact key. Returns whether there is one. */
__noinline int nat_follow_request(struct nat_ctx *nat)
{
	const struct hb_request *request;
	const struct hb_addr *backend;
	struct hb_tuple tuple;
	__u8 source;

	if (!nat || !nat_is_on())
		return false;
	tuple = nat_flow_tuple(&nat->flow);
	nat->hash = hb_request_hash(&config.secret, &tuple);
	nat->request_place = request_find(nat->hash, 0, 0);
	request = nat->request_place ? request_at(nat->request_place) : NULL;
	if (!request)
		return false;
	nat->request_value = READ_ONCE(request->value);
	backend = backend_address(hb_request_backend(nat->request_value));
	source = hb_request_source(nat->request_value);
	nat_flow_set(&nat->reply,
		     (struct hb_tuple){ backend->word,
					source ? globals.nat.sources[source].address.word
					       : nat->flow.source,
					hb_ports_swap(nat->request_value >> 32), nat->flow.protocol,
					backend->family == HB_IPV6 });
	return true;
}

static __always_inline bool request_find_session(struct nat_ctx *nat)
{
	if (!nat_follow_request(nat))
		return false;
	if (nat_take_session(nat) &&
	    nat_flow_is(&nat->flow, hb_session_request(&nat->session, nat->session.word)))
		return true;
	request_remove(nat->request_place, nat->hash);
	nat->place = 0;
	return false;
}

/* The session's backend in the packet's service, if that keeps the flow; or else 0. */
static __always_inline __u32 request_keeper(const struct packet_ctx *pkt, struct nat_ctx *nat)
{
	const __u32 service = pkt->service & HB_LISTED_ID;
	__u32 id = hb_session_backend(nat->session.word);
	__u32 word;

	if (backend_get(id)->word >> HB_BACKEND_SERVICE_SHIFT != service) {
		id = (__u32)backend_find_heir(id, service) % HB_BACKEND_IDS;
		session_change(nat->place, &nat->session, hb_session_pack(0, id, 0),
			       hb_session_pack(0, HB_BACKEND_IDS - 1, 0));
	}
	word = READ_ONCE(backend_get(id)->word);
	if (nat_is_syn(nat) && !(nat->session.word & HB_SESSION_ESTABLISHED) &&
	    !(word & HB_BACKEND_KEEPS_SYN))
		return 0;
	/* So that a backend which has lost its flows lets go of those that it still uses. */
	if (nat->tracked && nat_is_tcp(nat) && nat->transport.tcp.rst &&
	    word >> HB_BACKEND_SERVICE_SHIFT == service)
		return id;
	return hb_backend_keeps(word, service, nat_is_tcp(nat) ? HB_PACKET_TCP : HB_PACKET_UDP) ? id
												: 0;
}

/* STEP_NEXT if the packet is to open a session. That follows the one at `nat->place`, if any. */
__noinline int stage_nat_request(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	struct nat_ctx *nat = nat_ctx_get(pkt);
	bool found;

	if (!nat)
		return STEP_NO_BACKEND;
	if (detour_will_take(ctx))
		return STEP_PASS;
	if (!nat_begin(ctx, pkt, nat))
		return packet_drop(pkt, HB_DROP_MALFORMED);
	found = request_find_session(nat);
	pkt->hash = nat->hash;
	if (found && !(nat_is_syn(nat) && tcp_syn_is_new(nat)) &&
	    (pkt->backend = request_keeper(pkt, nat)))
		return STEP_SESSION;
	if (nat_is_syn(nat))
		return STEP_NEXT;
	if (nat->tracked && !nat_is_tcp(nat))
		return !found && datagram_is_hosts(ctx, nat) ? STEP_PASS : STEP_NEXT;
	if (found && nat->tracked)
		session_change(nat->place, &nat->session, HB_SESSION_RESET, 0);
	/* The host may have a connection of its own on that port. */
	if (!found && vip_is_local(&nat->flow))
		return STEP_PASS;
	pkt->lacks_session = true;
	return STEP_NO_BACKEND;
}
