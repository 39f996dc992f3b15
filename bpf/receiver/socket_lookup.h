/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Whether a TCP packet that came with hops (include/hops.h) is this host's to take. */
#pragma once

#include "lib/icmp.h"
#include "lib/skb.h"
#include "receiver/maps.h"

/* Steps over one extension header of the packet that begins at `start`. */
__noinline int skb_skip_extension(struct __sk_buff *skb, struct ip_packet *ip, __u32 start)
{
	struct extension extension;

	return ip &&
	       !bpf_skb_load_bytes(skb, start + ip->header_size, &extension, sizeof(extension)) &&
	       ip_parse_extension(ip, &extension);
}

static __always_inline void skb_skip_extensions(struct __sk_buff *skb, struct ip_packet *ip,
						__u32 start)
{
#pragma unroll
	for (int i = 0; i < EXTENSIONS_MAX; i++)
		if (!ip_has_extension(ip) || !skb_skip_extension(skb, ip, start))
			break;
}

/* Behind DNAT, as with a container's published port, only conntrack knows the connection. */
static __always_inline bool conntrack_has(struct __sk_buff *skb, struct bpf_sock_tuple *tuple,
					  __u32 size);

/* `size` is a constant. Gives the socket that listens, if the connection is not here. */
static __always_inline bool tuple_is_here(struct __sk_buff *skb, struct bpf_sock_tuple *tuple,
					  __u32 size, struct bpf_sock **listener)
{
	struct bpf_sock *socket = bpf_skc_lookup_tcp(skb, tuple, size, BPF_F_CURRENT_NETNS, 0);

	if ((socket && socket->state != BPF_TCP_LISTEN) || conntrack_has(skb, tuple, size)) {
		if (socket)
			bpf_sk_release(socket);
		return true;
	}
	*listener = socket;
	return false;
}

/* Otherwise the caller must release `listener`, unless that is null. */
static __always_inline bool connection_is_here(struct __sk_buff *skb, const struct hb_addr *client,
					       const struct hb_addr *vip, __be16 client_port,
					       __be16 port, struct bpf_sock **listener)
{
	struct bpf_sock_tuple tuple;

	if (client->family == HB_IPV4) {
		tuple.ipv4 =
			(typeof(tuple.ipv4)){ client->word[0], vip->word[0], client_port, port };
		return tuple_is_here(skb, &tuple, sizeof(tuple.ipv4), listener);
	}
	__builtin_memcpy(tuple.ipv6.saddr, client->word, sizeof(client->word));
	__builtin_memcpy(tuple.ipv6.daddr, vip->word, sizeof(vip->word));
	tuple.ipv6.sport = client_port;
	tuple.ipv6.dport = port;
	return tuple_is_here(skb, &tuple, sizeof(tuple.ipv6), listener);
}

/* A SYN, a segment of a connection that is here, or the ACK of a SYN cookie that was made here. */
__noinline int owner_takes_segment(struct __sk_buff *skb, const struct ip_packet *ip, __u32 start,
				   __u32 transport)
{
	struct bpf_sock *listener = NULL;
	union ip_header header;
	struct tcphdr tcp;
	bool owned;

	if (!ip || bpf_skb_load_bytes(skb, transport, &tcp, sizeof(tcp)) || tcp.syn ||
	    connection_is_here(skb, &ip->source, &ip->destination, tcp.source, tcp.dest, &listener))
		return true;
	if (!listener)
		return false;
	/* With its TCP header, even an IPv4 packet is as long as the union. */
	owned = !bpf_skb_load_bytes(skb, start, &header, sizeof(header)) &&
		!bpf_tcp_check_syncookie(listener, &header, sizeof(header), &tcp, sizeof(tcp));
	bpf_sk_release(listener);
	return owned;
}

/* An ICMP error quotes a reply of some connection, and belongs to the host that has it. */
__noinline int owner_takes_icmp(struct __sk_buff *skb, __u32 start, int ipv6)
{
	struct bpf_sock *listener = NULL;
	struct ip_packet quote;
	__be16 ports[2];
	__u8 type;

	if (bpf_skb_load_bytes(skb, start, &type, sizeof(type)) || !icmp_is_error(type, ipv6))
		return true;
	start += sizeof(struct icmp_header);
	if (!skb_read_ip(skb, start, ipv6, &quote))
		return true;
	skb_skip_extensions(skb, &quote, start);
	if (quote.protocol != IPPROTO_TCP ||
	    bpf_skb_load_bytes(skb, start + quote.header_size, ports, sizeof(ports)))
		return true;
	if (connection_is_here(skb, &quote.destination, &quote.source, ports[1], ports[0],
			       &listener))
		return true;
	if (listener)
		bpf_sk_release(listener);
	return false;
}

/*
 * The next two are functions of their own so that the key is not in the frame of their caller,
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
static __always_inline bool owner_takes(struct __sk_buff *skb, struct ip_packet *ip, __u32 start)
{
	bool taken;

	skb_skip_extensions(skb, ip, start);
	if (ip->offset)
		return !datagram_was_passed(&ip->source, ip->id);
	if (ip->protocol == icmp_protocol(ip_is_ipv6(ip)))
		return owner_takes_icmp(skb, start + ip->header_size, ip_is_ipv6(ip));
	taken = ip->protocol != IPPROTO_TCP ||
		owner_takes_segment(skb, ip, start, start + ip->header_size);
	if (ip_is_fragment(ip))
		datagram_note(&ip->source, ip->id, !taken);
	return taken;
}
