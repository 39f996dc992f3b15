// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/simulate/traffic.h"

#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <pcap/pcap.h>
#include <pcap/sll.h>
#include <string.h>

#include "table/candidates.h"

#define FLOWS_MAX 20000000
#define VLAN_TAG_SIZE 4
#define ETHERTYPE_QINQ 0x88a8
#define LOOPBACK_HEADER_SIZE 4

struct cursor {
	const uint8_t *at;
	size_t left;
};

static bool cursor_take(struct cursor *cursor, void *out, size_t size)
{
	if (cursor->left < size)
		return false;
	if (out)
		memcpy(out, cursor->at, size);
	cursor->at += size;
	cursor->left -= size;
	return true;
}

/* How each kind of capture says what follows its link header. */
struct link_format {
	int kind;
	size_t size;
	int type_offset; /* of an ethertype, or -1 if only IP can follow */
};

static const struct link_format link_formats[] = {
	{ DLT_EN10MB, ETHER_HDR_LEN, offsetof(struct ether_header, ether_type) },
	{ DLT_LINUX_SLL, SLL_HDR_LEN, offsetof(struct sll_header, sll_protocol) },
	{ DLT_LINUX_SLL2, SLL2_HDR_LEN, offsetof(struct sll2_header, sll2_protocol) },
	{ DLT_NULL, LOOPBACK_HEADER_SIZE, -1 },
	{ DLT_RAW, 0, -1 },
	{ DLT_IPV4, 0, -1 },
	{ DLT_IPV6, 0, -1 },
};

static bool link_skip(struct cursor *cursor, const struct link_format *format)
{
	const uint8_t *type = cursor->at + (format->type_offset < 0 ? 0 : format->type_offset);

	if (!cursor_take(cursor, NULL, format->size))
		return false;
	while (format->type_offset >= 0) {
		int ethertype = type[0] << 8 | type[1];

		if (ethertype != ETHERTYPE_VLAN && ethertype != ETHERTYPE_QINQ)
			return ethertype == ETHERTYPE_IP || ethertype == ETHERTYPE_IPV6;
		if (!cursor_take(cursor, NULL, VLAN_TAG_SIZE))
			return false;
		type = cursor->at - sizeof(uint16_t);
	}
	return true;
}

static bool flow_parse(struct cursor *cursor, struct flow *flow)
{
	int version = cursor->left ? *cursor->at >> 4 : 0;
	struct ip6_hdr ip6;
	struct iphdr ip;

	if (version == 6 && cursor_take(cursor, &ip6, sizeof(ip6)))
		*flow = (struct flow){ addr_from_bytes(AF_INET6, &ip6.ip6_src),
				       addr_from_bytes(AF_INET6, &ip6.ip6_dst), 0, ip6.ip6_nxt };
	else if (version == 4 && cursor_take(cursor, &ip, sizeof(ip)) &&
		 !(ntohs(ip.frag_off) & IP_OFFMASK) &&
		 cursor_take(cursor, NULL, 4 * ip.ihl - sizeof(ip)))
		*flow = (struct flow){ addr_from_bytes(AF_INET, &ip.saddr),
				       addr_from_bytes(AF_INET, &ip.daddr), 0, ip.protocol };
	else
		return false;
	return (flow->protocol == IPPROTO_TCP || flow->protocol == IPPROTO_UDP) &&
	       cursor_take(cursor, &flow->ports, sizeof(flow->ports));
}

static bool service_takes(const struct service *service, const struct flow *flow)
{
	uint16_t port = ntohs(flow->ports >> 16);

	if (!service_has_vip(service, &flow->destination) ||
	    !(service->protocols >> (flow->protocol == IPPROTO_UDP ? PROTOCOL_UDP : PROTOCOL_TCP) &
	      1))
		return false;
	return ranges_contain(service->ports.items, service->ports.count, port);
}

static int flow_order(const void *left, const void *right)
{
	return memcmp(left, right, sizeof(struct flow));
}

static int traffic_gather(struct traffic *traffic, pcap_t *capture,
			  const struct link_format *format, const struct service *service,
			  struct error *err)
{
	size_t tidy_at = 1 << 16;
	struct pcap_pkthdr *header;
	const uint8_t *bytes;
	int result;

	while ((result = pcap_next_ex(capture, &header, &bytes)) == 1) {
		struct cursor cursor = { bytes, header->caplen };
		struct flow flow;

		if (link_skip(&cursor, format) && flow_parse(&cursor, &flow) &&
		    (!service || service_takes(service, &flow)))
			*array_push(traffic) = flow;
		if (traffic->count < tidy_at)
			continue;
		tidy_at = (1 << 16) + 2 * array_sort_unique(traffic, flow_order);
		if (traffic->count > FLOWS_MAX)
			return error_set(err, "more than the limit of %d flows", FLOWS_MAX);
	}
	array_sort_unique(traffic, flow_order);
	if (result != PCAP_ERROR_BREAK)
		return error_set(err, "%s", pcap_geterr(capture));
	if (!traffic->count)
		return error_set(err, "it has no TCP or UDP packets%s",
				 service ? " to the service's VIPs and ports" : "");
	return 0;
}

int traffic_read(struct traffic *traffic, const char *path, const struct service *service,
		 struct error *err)
{
	char message[PCAP_ERRBUF_SIZE];
	pcap_t *capture = pcap_open_offline(path, message);
	int result = -1;

	if (!capture)
		return error_set(err, "cannot read the capture: %s", message);
	error_format(err, "its link type, %s, is not Ethernet, Linux cooked or raw IP",
		     pcap_datalink_val_to_description_or_dlt(pcap_datalink(capture)));
	for (size_t i = 0; i < ARRAY_SIZE(link_formats); i++)
		if (link_formats[i].kind == pcap_datalink(capture))
			result = traffic_gather(traffic, capture, &link_formats[i], service, err);
	pcap_close(capture);
	return result ? error_prefix(err, "%s", path) : 0;
}

void traffic_invent(struct traffic *traffic, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t random = hash_sequence(0, i);

		*array_push(traffic) = (struct flow){
			{ { random }, HB_IPV4 }, { { 0 }, HB_IPV4 }, random >> 48, IPPROTO_TCP
		};
	}
}
