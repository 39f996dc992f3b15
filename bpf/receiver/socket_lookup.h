/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Whether a TCP packet that came with hops (include/hops.h) is this host's to take. */
#pragma once

#include "lib/icmp.h"
#include "receiver/maps.h"
#include "receiver/parse.h"

/* Where a packet's transport header is. */
struct payload {
	__u32 start;
	__u32 datagram; /* the id of a fragment */
	__u16 fragment; /* as in struct ip_packet */
	__u8 protocol;
};

/* Steps over one IPv6 extension header. False if there is none. */
__noinline int payload_skip_extension(struct __sk_buff *skb, struct payload *payload)
{
	struct extension extension;

	if (!payload || !protocol_is_extension(payload->protocol) ||
	    payload->fragment & IP_OFFSET ||
	    bpf_skb_load_bytes(skb, payload->start, &extension, sizeof(extension)))
		return false;
	payload->start += sizeof(extension);
	if (payload->protocol == IPPROTO_FRAGMENT) {
		payload->datagram = extension.id;
		payload->fragment = bpf_ntohs(extension.fragment) >> 3 |
				    (bpf_ntohs(extension.fragment) & IP6_MF ? IP_MF : 0);
	} else {
		payload->start += extension.size * 8;
	}
	payload->protocol = extension.next;
	return true;
}

static __always_inline struct payload payload_find(struct __sk_buff *skb, __u32 start,
						   const struct ip_packet *ip)
{
	struct payload payload = { start + ip->header_size, ip->id, ip->fragment, ip->protocol };

#pragma unroll
	for (int i = 0; i < EXTENSIONS_MAX; i++)
		if (!ip_is_ipv6(ip) || !payload_skip_extension(skb, &payload))
			break;
	return payload;
}

static __always_inline struct bpf_sock *socket_find(struct __sk_buff *skb,
						    const struct hb_addr *client,
						    const struct hb_addr *vip, __be16 client_port,
						    __be16 port)
{
	struct bpf_sock_tuple tuple;

	if (client->family == HB_IPV4) {
		tuple.ipv4 =
			(typeof(tuple.ipv4)){ client->word[0], vip->word[0], client_port, port };
		return bpf_skc_lookup_tcp(skb, &tuple, sizeof(tuple.ipv4), BPF_F_CURRENT_NETNS, 0);
	}
	__builtin_memcpy(tuple.ipv6.saddr, client->word, sizeof(client->word));
	__builtin_memcpy(tuple.ipv6.daddr, vip->word, sizeof(vip->word));
	tuple.ipv6.sport = client_port;
	tuple.ipv6.dport = port;
	return bpf_skc_lookup_tcp(skb, &tuple, sizeof(tuple.ipv6), BPF_F_CURRENT_NETNS, 0);
}

/* A SYN, a segment of a connection that is here, or the ACK of a SYN cookie that was made here. */
__noinline int owner_takes_segment(struct __sk_buff *skb, const struct ip_packet *ip, __u32 start,
				   __u32 transport)
{
	union ip_header header;
	struct bpf_sock *socket;
	struct tcphdr tcp;
	bool owned;

	if (!ip || bpf_skb_load_bytes(skb, transport, &tcp, sizeof(tcp)) || tcp.syn)
		return true;
	socket = socket_find(skb, &ip->source, &ip->destination, tcp.source, tcp.dest);
	if (!socket)
		return false;
	/* With its TCP header, even an IPv4 packet is as long as the union. */
	owned = socket->state != BPF_TCP_LISTEN ||
		(!bpf_skb_load_bytes(skb, start, &header, sizeof(header)) &&
		 !bpf_tcp_check_syncookie(socket, &header, sizeof(header), &tcp, sizeof(tcp)));
	bpf_sk_release(socket);
	return owned;
}

/* An ICMP error quotes a reply of some connection, and belongs to the host that has it. */
__noinline int owner_takes_icmp(struct __sk_buff *skb, __u32 start, int ipv6)
{
	struct payload payload;
	struct bpf_sock *socket;
	struct ip_packet quote;
	__be16 ports[2];
	bool owned;
	__u8 type;

	if (bpf_skb_load_bytes(skb, start, &type, sizeof(type)) || !icmp_is_error(type, ipv6))
		return true;
	start += sizeof(struct icmp_header);
	if (!ip_read(skb, start, ipv6, &quote))
		return true;
	payload = payload_find(skb, start, &quote);
	if (payload.protocol != IPPROTO_TCP ||
	    bpf_skb_load_bytes(skb, payload.start, ports, sizeof(ports)))
		return true;
	socket = socket_find(skb, &quote.destination, &quote.source, ports[1], ports[0]);
	if (!socket)
		return false;
	owned = socket->state != BPF_TCP_LISTEN;
	bpf_sk_release(socket);
	return owned;
}

/*
 * The next two are functions of their own so that the key is not in the frame of owner_takes(),
 * which is part of the deepest chain of calls.
 */
__noinline int datagram_was_passed(const struct hb_addr *source, __u32 id)
{
	return source && bpf_map_lookup_elem(&rx_passed, &(struct rx_datagram){ *source, id });
}

__noinline int datagram_note(const struct hb_addr *source, __u32 id, int passed)
{
	struct rx_datagram datagram;

	if (!source)
		return 0;
	datagram = (struct rx_datagram){ *source, id };
	if (passed)
		return bpf_map_update_elem(&rx_passed, &datagram, &(bool){ true }, BPF_ANY);
	return bpf_map_delete_elem(&rx_passed, &datagram);
}

/* The packet begins at `start`. A later fragment goes where the first one went. */
__noinline int owner_takes(struct __sk_buff *skb, const struct ip_packet *ip, __u32 start)
{
	struct payload payload;
	bool taken;

	if (!ip)
		return true;
	payload = payload_find(skb, start, ip);
	if (payload.fragment & IP_OFFSET)
		return !datagram_was_passed(&ip->source, payload.datagram);
	if (payload.protocol == icmp_protocol(ip_is_ipv6(ip)))
		return owner_takes_icmp(skb, payload.start, ip_is_ipv6(ip));
	taken = payload.protocol != IPPROTO_TCP ||
		owner_takes_segment(skb, ip, start, payload.start);
	if (payload.fragment)
		datagram_note(&ip->source, payload.datagram, !taken);
	return taken;
}
