/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Writes pcapng (draft-ietf-opsawg-pcapng). libpcap cannot, and pcap has no room for a comment. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "util/mem.h"

struct pcapng {
	FILE *file;
	ARRAY(uint32_t) ifindexes; /* of the interfaces described so far */
};

struct pcapng_packet {
	uint32_t ifindex;
	uint64_t time_us; /* since 1970 */
	const void *frame;
	uint32_t size;
	uint32_t length; /* on the wire */
	const char *comment;
};

/* A failure shows in the file's error flag. */
void pcapng_begin(const struct pcapng *out);
void pcapng_write(struct pcapng *out, const struct pcapng_packet *packet);
