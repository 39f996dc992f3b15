// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/pcapng.h"

#include <net/if.h>
#include <string.h>
#include <sys/param.h>

#define BLOCK_SECTION 0x0a0d0d0a
#define BLOCK_INTERFACE 1
#define BLOCK_PACKET 6
#define BYTE_ORDER_MAGIC 0x1a2b3c4d
#define LINK_ETHERNET 1
#define OPTION_COMMENT 1
#define OPTION_INTERFACE_NAME 2
#define OPTION_APPLICATION 4

struct part {
	const void *data;
	size_t size;
};

/* Every block here has fixed fields, perhaps data, and one option, which is text. */
static void block_write(FILE *file, uint32_t type, struct part fields, struct part data,
			uint16_t option, const char *text)
{
	static const uint32_t zero;
	const uint16_t option_head[] = { option, strlen(text) };
	uint32_t head[] = { type, 0 };
	const struct part parts[] = { { head, sizeof(head) },
				      fields,
				      data,
				      { option_head, sizeof(option_head) },
				      { text, strlen(text) },
				      { &zero, sizeof(zero) },
				      { &head[1], sizeof(head[1]) } };

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		head[1] += roundup(parts[i].size, sizeof(zero));
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		fwrite(parts[i].data, 1, parts[i].size, file);
		fwrite(&zero, 1, -parts[i].size % sizeof(zero), file);
	}
}

void pcapng_begin(const struct pcapng *out)
{
	/* Version 1.0, and a section of unknown length. */
	static const uint32_t fields[] = { BYTE_ORDER_MAGIC, 1, UINT32_MAX, UINT32_MAX };

	block_write(out->file, BLOCK_SECTION, (struct part){ fields, sizeof(fields) },
		    (struct part){ "", 0 }, OPTION_APPLICATION, "halbach " HALBACH_VERSION);
}

static uint32_t interface_describe(struct pcapng *out, uint32_t ifindex)
{
	static const uint32_t fields[] = { LINK_ETHERNET, 0 };
	char name[IFNAMSIZ];

	if (!array_has(&out->ifindexes, &ifindex))
		block_write(out->file, BLOCK_INTERFACE, (struct part){ fields, sizeof(fields) },
			    (struct part){ "", 0 }, OPTION_INTERFACE_NAME,
			    if_indextoname(ifindex, name) ?: "unknown");
	return array_intern(&out->ifindexes, &ifindex);
}

void pcapng_write(struct pcapng *out, const struct pcapng_packet *packet)
{
	const uint32_t fields[] = { interface_describe(out, packet->ifindex), packet->time_us >> 32,
				    packet->time_us, packet->size, packet->length };

	block_write(out->file, BLOCK_PACKET, (struct part){ fields, sizeof(fields) },
		    (struct part){ packet->frame, packet->size }, OPTION_COMMENT, packet->comment);
}
