// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "net/pmtu.h"

#include <netinet/icmp6.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <string.h>
#include <sys/param.h>

#include "util/clock.h"

/*
 * Anyone can forge such an error, so it lowers the MTU only so far, and so long (RFC 1191, 8201).
 */
#define IPV6_FLOOR 1280
#define LIFETIME_MS (INT64_C(10) * 60 * 1000)
#define ICMP_FILTER 1 /* <linux/icmp.h> clashes with libc's headers */

int pmtu_open(enum hb_family family)
{
	const int type = SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC;
	int fd = family == HB_IPV6 ? socket(AF_INET6, type, IPPROTO_ICMPV6)
				   : socket(AF_INET, type, IPPROTO_ICMP);
	uint32_t blocked = ~(1U << ICMP_DEST_UNREACH);
	struct icmp6_filter filter;

	ICMP6_FILTER_SETBLOCKALL(&filter);
	ICMP6_FILTER_SETPASS(ICMP6_PACKET_TOO_BIG, &filter);
	if (fd >= 0 && family == HB_IPV6)
		setsockopt(fd, IPPROTO_ICMPV6, ICMP6_FILTER, &filter, sizeof(filter));
	else if (fd >= 0)
		setsockopt(fd, SOL_RAW, ICMP_FILTER, &blocked, sizeof(blocked));
	return fd;
}

static bool protocol_is_tunnel(uint8_t protocol)
{
	return protocol == IPPROTO_UDP || protocol == IPPROTO_IPIP || protocol == IPPROTO_IPV6 ||
	       protocol == IPPROTO_GRE;
}

static bool pmtu_parse_ipv4(const uint8_t *packet, size_t size, struct pmtu *pmtu)
{
	size_t start = (size_t)(packet[0] & 0xf) * 4;
	struct {
		struct icmphdr icmp;
		struct iphdr quote;
	} error;

	if (size < start + sizeof(error))
		return false;
	memcpy(&error, packet + start, sizeof(error));
	pmtu->destination = addr_from_bytes(AF_INET, &error.quote.daddr);
	pmtu->source = addr_from_bytes(AF_INET, &error.quote.saddr);
	pmtu->mtu = MAX(ntohs(error.icmp.un.frag.mtu), PMTU_FLOOR);
	return error.icmp.type == ICMP_DEST_UNREACH && error.icmp.code == ICMP_FRAG_NEEDED &&
	       protocol_is_tunnel(error.quote.protocol) && pmtu->mtu < ntohs(error.quote.tot_len);
}

static bool pmtu_parse_ipv6(const uint8_t *message, size_t size, struct pmtu *pmtu)
{
	struct {
		struct icmp6_hdr icmp;
		struct ip6_hdr quote;
	} error;

	if (size < sizeof(error))
		return false;
	memcpy(&error, message, sizeof(error));
	pmtu->destination = addr_from_bytes(AF_INET6, &error.quote.ip6_dst);
	pmtu->source = addr_from_bytes(AF_INET6, &error.quote.ip6_src);
	pmtu->mtu = MAX(ntohl(error.icmp.icmp6_mtu), IPV6_FLOOR);
	return error.icmp.icmp6_type == ICMP6_PACKET_TOO_BIG &&
	       protocol_is_tunnel(error.quote.ip6_nxt) &&
	       pmtu->mtu < sizeof(error.quote) + ntohs(error.quote.ip6_plen);
}

bool pmtu_read(int fd, struct pmtu *pmtu)
{
	struct sockaddr_storage sender = { 0 };
	uint8_t message[128];
	ssize_t size = recvfrom(fd, message, sizeof(message), 0, (struct sockaddr *)&sender,
				&(socklen_t){ sizeof(sender) });

	return size > 0 && (sender.ss_family == AF_INET6 ? pmtu_parse_ipv6
							 : pmtu_parse_ipv4)(message, size, pmtu);
}

bool pmtus_note(struct pmtus *pmtus, struct pmtu pmtu)
{
	struct pmtu *known = addr_search(pmtus, destination, &pmtu.destination);

	if (known && known->mtu <= pmtu.mtu)
		return false;
	pmtu.until_ms = clock_ms() + LIFETIME_MS;
	*(known ?: addr_insert(pmtus, destination, &pmtu.destination)) = pmtu;
	return true;
}

void pmtus_expire(struct pmtus *pmtus)
{
	for (size_t i = pmtus->count; i-- > 0;)
		if (pmtus->items[i].until_ms <= clock_ms())
			array_remove(pmtus, &pmtus->items[i]);
}
