// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "health/dns_ping.h"

#include <arpa/nameser.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <string.h>

#define DNS_RECURSION_DESIRED 0x0100
#define DNS_RESPONSE 0x80

void ping_request(struct check_bytes *request, uint16_t id, bool ipv6)
{
	struct icmphdr echo = { .type = ipv6 ? ICMP6_ECHO_REQUEST : ICMP_ECHO,
				.un.echo.id = htons(id) };

	/* The kernel fills in ICMPv6's. */
	echo.checksum = htons(0xffff - ((ICMP_ECHO << 8) + id) % 0xffff);
	request->size = sizeof(echo);
	memcpy(request->data, &echo, sizeof(echo));
}

bool ping_is_reply(const uint8_t *packet, size_t size, uint16_t id, bool ipv6)
{
	size_t offset = ipv6 || !size ? 0 : 4 * (packet[0] & 0xf);
	struct icmphdr echo;

	if (size < offset + sizeof(echo))
		return false;
	memcpy(&echo, packet + offset, sizeof(echo));
	return echo.type == (ipv6 ? ICMP6_ECHO_REPLY : ICMP_ECHOREPLY) &&
	       echo.un.echo.id == htons(id);
}

void dns_request(struct check_bytes *request, uint16_t id, const char *query, bool stream)
{
	const uint16_t header[DNS_HEADER_SIZE / 2] = { id, DNS_RECURSION_DESIRED, 1 };
	uint8_t *end = request->data;
	struct check_bytes question;
	struct error never;

	check_question_parse(query ?: ". NS", &question, &never);
	if (stream)
		NS_PUT16(DNS_HEADER_SIZE + question.size, end);
	for (size_t i = 0; i < ARRAY_SIZE(header); i++)
		NS_PUT16(header[i], end);
	request->size = (uint8_t *)mempcpy(end, question.data, question.size) - request->data;
}

const char *dns_judge(const uint8_t *answer, size_t size, uint16_t id, const char *query)
{
	static const char *const failures[] = { NULL,
						"DNS answer FORMERR",
						"DNS answer SERVFAIL",
						"DNS answer NXDOMAIN",
						"DNS answer NOTIMP",
						"DNS answer REFUSED" };
	unsigned int code;

	if (size < DNS_HEADER_SIZE || (answer[0] << 8 | answer[1]) != id ||
	    !(answer[2] & DNS_RESPONSE))
		return "the answer is not a DNS response to the query";
	code = answer[3] & 0xf;
	if (!query && (code == ns_r_refused || code == ns_r_nxdomain))
		return NULL;
	return code < ARRAY_SIZE(failures) ? failures[code] : "DNS answer with an error code";
}
