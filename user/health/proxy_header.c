// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "health/proxy_header.h"

#include <stdio.h>
#include <string.h>

/* With the version, and the command PROXY. */
#define V2_START "\r\n\r\n\0\r\nQUIT\n\x21"
#define V2_TCP_IPV4 0x11
#define V2_TCP_IPV6 0x21

static void header_append(struct check_bytes *header, const void *bytes, size_t size)
{
	memcpy(header->data + header->size, bytes, size);
	header->size += size;
}

static void header_append_number(struct check_bytes *header, uint16_t number)
{
	header->data[header->size++] = number >> 8;
	header->data[header->size++] = number & 0xff;
}

static void header_build_v2(struct check_bytes *header, const struct proxy_ends *ends)
{
	size_t size = addr_size(&ends->source);

	header->size = 0;
	header_append(header, V2_START, sizeof(V2_START) - 1);
	header->data[header->size++] = ends->source.family == HB_IPV6 ? V2_TCP_IPV6 : V2_TCP_IPV4;
	header_append_number(header, 2 * (size + sizeof(ends->source_port)));
	header_append(header, ends->source.word, size);
	header_append(header, ends->destination.word, size);
	header_append_number(header, ends->source_port);
	header_append_number(header, ends->destination_port);
}

static void header_build_v1(struct check_bytes *header, const struct proxy_ends *ends)
{
	header->size = snprintf(
		(char *)header->data, sizeof(header->data), "PROXY TCP%d %s %s %u %u\r\n",
		ends->source.family == HB_IPV6 ? 6 : 4, addr_text(&ends->source).text,
		addr_text(&ends->destination).text, ends->source_port, ends->destination_port);
}

void proxy_header_build(struct check_bytes *header, enum proxy_protocol version,
			const struct proxy_ends *ends)
{
	if (version == PROXY_V1)
		header_build_v1(header, ends);
	else
		header_build_v2(header, ends);
}
