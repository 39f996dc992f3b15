// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/fragment.h"

#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <sodium.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

static uint16_t word_read(const uint8_t *at)
{
	return at[0] << 8 | at[1];
}

static void word_write(uint8_t *at, size_t value)
{
	at[0] = value >> 8;
	at[1] = value;
}

/* Only the first fragment keeps the options that lack the "copied" flag (RFC 791). */
static void options_blank(uint8_t *option, const uint8_t *end)
{
	while (option + 1 < end && *option != IPOPT_END) {
		size_t size = *option == IPOPT_NOP ? 1 : option[1];

		if (!size || option + size > end)
			return;
		if (!IPOPT_COPIED(*option))
			memset(option, IPOPT_NOP, size);
		option += size;
	}
}

static void piece_mark_ipv4(uint8_t *ip, size_t header, size_t offset, size_t size, bool more)
{
	uint8_t *fragment = ip + offsetof(struct iphdr, frag_off);
	uint8_t *checksum = ip + offsetof(struct iphdr, check);
	/* Its complement goes in, so a header that was damaged stays so. */
	uint32_t sum = 0;

	for (size_t at = 0; at < header; at += 2)
		sum += 0xffff - word_read(ip + at);
	if (offset)
		options_blank(ip + sizeof(struct iphdr), ip + header);
	word_write(ip + offsetof(struct iphdr, tot_len), header + size);
	word_write(fragment, (word_read(fragment) + offset / 8) | (more ? IP_MF : 0));
	word_write(checksum, 0);
	for (size_t at = 0; at < header; at += 2)
		sum += word_read(ip + at);
	word_write(checksum, (0xffff - sum % 0xffff) % 0xffff);
}

static void piece_mark_ipv6(uint8_t *ip, size_t header, size_t offset, size_t size, bool more)
{
	uint8_t *fragment =
		ip + header - sizeof(struct ip6_frag) + offsetof(struct ip6_frag, ip6f_offlg);

	word_write(ip + offsetof(struct ip6_hdr, ip6_plen), header - sizeof(struct ip6_hdr) + size);
	word_write(fragment, (word_read(fragment) + offset) | more);
}

/* For an IPv6 packet that has no extension header. */
static void piece_add_fragment_header(uint8_t *ip, uint32_t id)
{
	uint8_t *next = ip + offsetof(struct ip6_hdr, ip6_nxt);
	const struct ip6_frag header = { .ip6f_nxt = *next, .ip6f_ident = id };

	memcpy(ip + sizeof(struct ip6_hdr), &header, sizeof(header));
	*next = IPPROTO_FRAGMENT;
}

void packet_fragment(const struct hb_slow_packet *packet, piece_taker take, void *context)
{
	const uint8_t *frame = (const uint8_t *)(packet + 1);
	bool ipv6 = frame[ETH_HLEN] >> 4 == 6;
	bool whole = ipv6 && packet->repeated == sizeof(struct ip6_hdr);
	size_t header = packet->repeated + (whole ? sizeof(struct ip6_frag) : 0);
	uint32_t id = whole ? randombytes_random() : 0;
	size_t front = ETH_HLEN + packet->repeated;
	size_t step = (packet->mtu - header) & ~7U;
	size_t total = packet->size - front;
	uint8_t piece[HB_SLOW_FRAME_MAX];
	uint8_t *ip = piece + ETH_HLEN;

	for (size_t offset = 0; offset < total; offset += step) {
		size_t size = MIN(step, total - offset);

		memcpy(piece, frame, front);
		if (whole)
			piece_add_fragment_header(ip, id);
		memcpy(ip + header, frame + front + offset, size);
		(ipv6 ? piece_mark_ipv6 : piece_mark_ipv4)(ip, header, offset, size,
							   offset + size < total);
		take(context, piece, ETH_HLEN + header + size);
	}
}
