/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The host's firewall rules, as its own tools print them. */
#pragma once

#include "util/addr.h"

struct firewall {
	char **items; /* lines */
	size_t count;
};

/* From nft, iptables-save and ip6tables-save, as far as the host has them. */
struct firewall firewall_read(void);
void firewall_free(struct firewall *firewall);

/* Whether the line has one of the addresses, or a prefix of one. It gives that address. */
const struct hb_addr *rule_find_address(const char *line, const struct hb_addr *addresses,
					size_t count);
/* Whether it has one of the words, in either case. Null ends them. */
bool rule_has_word(const char *line, const char *const *words);
