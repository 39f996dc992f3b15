// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "net/arp_nd.h"

#include <arpa/inet.h>
#include <linux/filter.h>
#include <linux/if_packet.h>
#include <netinet/icmp6.h>
#include <netinet/if_ether.h>
#include <netinet/ip6.h>
#include <string.h>

#define GREETING_TARGET 0xc0000008
#define GREETING_MARK 'H'
#define ND_HOP_LIMIT 255
#define RECEIVE_BUFFER (4 << 20)

/* A solicitation or an advertisement, with the sender's MAC address. */
struct nd_packet {
	struct ip6_hdr ip;
	struct nd_neighbor_advert message;
	struct nd_opt_hdr option;
	uint8_t mac[ETH_ALEN];
};

static const uint8_t everyone[ETH_ALEN];

int arp_nd_open(enum hb_family family)
{
	/* Replies, announcements and greetings. The link's other questions may be a flood. */
	static struct sock_filter arp[] = {
		BPF_STMT(BPF_LD | BPF_H | BPF_ABS, offsetof(struct ether_arp, arp_op)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ARPOP_REPLY, 5, 0),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct ether_arp, arp_tpa)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, GREETING_TARGET, 3, 0),
		BPF_STMT(BPF_MISC | BPF_TAX, 0),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct ether_arp, arp_spa)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_X, 0, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, sizeof(struct ether_arp)),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};
	static struct sock_filter nd[] = {
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, offsetof(struct ip6_hdr, ip6_nxt)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IPPROTO_ICMPV6, 0, 3),
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, sizeof(struct ip6_hdr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ND_NEIGHBOR_ADVERT, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, sizeof(struct nd_packet)),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};
	const struct sock_fprog filter = family == HB_IPV6
						 ? (struct sock_fprog){ ARRAY_SIZE(nd), nd }
						 : (struct sock_fprog){ ARRAY_SIZE(arp), arp };
	int fd = socket(AF_PACKET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC,
			htons(family == HB_IPV6 ? ETH_P_IPV6 : ETH_P_ARP));

	if (fd < 0)
		return -1;
	setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter));
	setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){ RECEIVE_BUFFER }, sizeof(int));
	return fd;
}

uint32_t arp_nd_digest(const struct hb_addr *vip)
{
	uint64_t digest = 0;

	if (vip->family == HB_IPV4)
		return vip->word[0];
	for (size_t i = 0; i < ARRAY_SIZE(vip->word); i++)
		digest = (digest + ntohl(vip->word[i])) * 0x9e3779b97f4a7c15ULL;
	return htonl(digest >> 32);
}

struct hb_addr solicited_node_group(const struct hb_addr *vip)
{
	return (struct hb_addr){
		{ htonl(0xff020000), 0, htonl(1), vip->word[3] | htonl(0xff000000) }, HB_IPV6
	};
}

static struct ether_arp arp_compose(const struct arp_nd_message *message)
{
	struct ether_arp arp = { .ea_hdr = { htons(ARPHRD_ETHER), htons(ETH_P_IP), ETH_ALEN, 4,
					     htons(ARPOP_REQUEST) } };

	memcpy(arp.arp_sha, message->from, ETH_ALEN);
	if (message->kind == ARP_ND_GREETING) {
		arp.arp_tha[0] = GREETING_MARK;
		arp.arp_tha[1] = message->flags;
		memcpy(arp.arp_tha + 2, &(uint32_t){ arp_nd_digest(&message->vip) }, 4);
		memcpy(arp.arp_tpa, &(uint32_t){ htonl(GREETING_TARGET) }, 4);
		return arp;
	}
	memcpy(arp.arp_spa,
	       message->kind == ARP_ND_CLAIM ? message->vip.word : message->source.word, 4);
	memcpy(arp.arp_tpa, message->vip.word, 4);
	return arp;
}

/* The addresses and the message follow each other, as they do in the pseudo-header. */
static uint16_t nd_checksum(const struct nd_packet *packet)
{
	size_t size = 2 * sizeof(struct in6_addr) + ntohs(packet->ip.ip6_plen);
	uint32_t sum = packet->ip.ip6_plen + htons(IPPROTO_ICMPV6);
	uint16_t words[sizeof(*packet) / 2];

	memcpy(words, packet, sizeof(words));
	for (size_t i = 0; i < size / 2; i++)
		sum += words[offsetof(struct ip6_hdr, ip6_src) / 2 + i];
	return 0xffff - sum % 0xffff;
}

static struct nd_packet nd_compose(const struct arp_nd_message *message)
{
	const struct hb_addr all_nodes = { { htonl(0xff020000), 0, 0, htonl(1) }, HB_IPV6 };
	bool claim = message->kind == ARP_ND_CLAIM;
	struct hb_addr group = claim ? all_nodes : solicited_node_group(&message->vip);
	struct nd_packet packet = {
		.option = { claim ? ND_OPT_TARGET_LINKADDR : ND_OPT_SOURCE_LINKADDR, 1 }
	};

	packet.ip.ip6_flow = htonl(6 << 28);
	/* A probe has no option. */
	packet.ip.ip6_plen =
		htons(claim || message->source.family ? sizeof(packet) - sizeof(packet.ip)
						      : sizeof(packet.message));
	packet.ip.ip6_nxt = IPPROTO_ICMPV6;
	packet.ip.ip6_hlim = ND_HOP_LIMIT;
	memcpy(&packet.ip.ip6_src, claim ? message->vip.word : message->source.word, 16);
	memcpy(&packet.ip.ip6_dst, group.word, 16);
	packet.message.nd_na_type = claim ? ND_NEIGHBOR_ADVERT : ND_NEIGHBOR_SOLICIT;
	packet.message.nd_na_flags_reserved = claim ? ND_NA_FLAG_OVERRIDE : 0;
	memcpy(&packet.message.nd_na_target, message->vip.word, 16);
	memcpy(packet.mac, message->from, ETH_ALEN);
	packet.message.nd_na_cksum = nd_checksum(&packet);
	return packet;
}

void arp_nd_send(int fd, const struct arp_nd_message *message)
{
	struct sockaddr_ll to = { AF_PACKET, htons(ETH_P_ARP), (int)message->ifindex,
				  .sll_halen = ETH_ALEN, .sll_addr = "\xff\xff\xff\xff\xff\xff" };
	union {
		struct ether_arp arp;
		struct nd_packet nd;
	} packet;
	size_t size = sizeof(packet.arp);

	if (message->kind == ARP_ND_GREETING || message->vip.family == HB_IPV4) {
		packet.arp = arp_compose(message);
	} else {
		packet.nd = nd_compose(message);
		size = sizeof(packet.nd.ip) + ntohs(packet.nd.ip.ip6_plen);
		to.sll_protocol = htons(ETH_P_IPV6);
		memset(to.sll_addr, 0x33, 2);
		memcpy(to.sll_addr + 2, &packet.nd.ip.ip6_dst.s6_addr[12], 4);
	}
	if (memcmp(message->to, everyone, ETH_ALEN) != 0)
		memcpy(to.sll_addr, message->to, ETH_ALEN);
	sendto(fd, &packet, size, 0, (struct sockaddr *)&to, sizeof(to));
}

static bool arp_parse(const struct ether_arp *arp, struct arp_nd_message *message)
{
	uint32_t target;

	memcpy(&target, arp->arp_tpa, sizeof(target));
	memcpy(message->from, arp->arp_sha, ETH_ALEN);
	if (arp->arp_hrd != htons(ARPHRD_ETHER) || arp->arp_pro != htons(ETH_P_IP))
		return false;
	if (target != htonl(GREETING_TARGET)) {
		message->vip = addr_from_bytes(AF_INET, arp->arp_spa);
		message->digest = arp_nd_digest(&message->vip);
		return arp->arp_op == htons(ARPOP_REPLY) || message->vip.word[0] == target;
	}
	message->kind = ARP_ND_GREETING;
	message->flags = arp->arp_tha[1];
	memcpy(&message->digest, arp->arp_tha + 2, sizeof(message->digest));
	return arp->arp_tha[0] == GREETING_MARK;
}

static bool nd_parse(const struct nd_packet *packet, size_t size, struct arp_nd_message *message)
{
	message->vip = addr_from_bytes(AF_INET6, &packet->message.nd_na_target);
	message->digest = arp_nd_digest(&message->vip);
	if (size == sizeof(*packet) && packet->option.nd_opt_type == ND_OPT_TARGET_LINKADDR)
		memcpy(message->from, packet->mac, ETH_ALEN);
	return size >= offsetof(struct nd_packet, option) && packet->ip.ip6_hlim == ND_HOP_LIMIT &&
	       packet->ip.ip6_nxt == IPPROTO_ICMPV6 &&
	       packet->message.nd_na_type == ND_NEIGHBOR_ADVERT;
}

int arp_nd_receive(int fd, struct arp_nd_message *message)
{
	struct sockaddr_ll from = { 0 };
	union {
		struct nd_packet nd;
		struct ether_arp arp;
	} packet = { 0 };
	ssize_t size = recvfrom(fd, &packet, sizeof(packet), 0, (struct sockaddr *)&from,
				&(socklen_t){ sizeof(from) });

	if (size < 0)
		return -1;
	*message = (struct arp_nd_message){ ARP_ND_CLAIM, .ifindex = from.sll_ifindex };
	memcpy(message->from, from.sll_addr, ETH_ALEN);
	if (from.sll_pkttype == PACKET_OTHERHOST)
		return 0;
	if (from.sll_protocol == htons(ETH_P_IPV6))
		return nd_parse(&packet.nd, size, message);
	return (size_t)size >= sizeof(packet.arp) && arp_parse(&packet.arp, message);
}
