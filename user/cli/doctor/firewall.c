// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/doctor/firewall.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LIST_RULES "exec 2>/dev/null; nft list ruleset; iptables-save; ip6tables-save"
#define SEPARATORS " \t,;{}()\"!"

struct firewall firewall_read(void)
{
	/* NOLINTNEXTLINE(cert-env33-c): the command is a constant. */
	FILE *output = popen(LIST_RULES, "re");
	struct firewall firewall = { 0 };
	char *line = NULL;
	size_t size = 0;

	if (!output)
		return firewall;
	while (getline(&line, &size, output) > 0) {
		line[strcspn(line, "\n")] = '\0';
		*array_push(&firewall) = mem_format("%s", line + strspn(line, " \t"));
	}
	free(line);
	pclose(output);
	return firewall;
}

void firewall_free(struct firewall *firewall)
{
	array_for_each(line, firewall)
		free(*line);
	free(firewall->items);
}

/* Takes the next word off `rest`. It is empty at the end. */
static struct short_text word_next(const char **rest)
{
	const char *start = *rest + strspn(*rest, SEPARATORS);
	struct short_text word;

	*rest = start + strcspn(start, SEPARATORS);
	snprintf(word.text, sizeof(word.text), "%.*s", (int)(*rest - start), start);
	return word;
}

const struct hb_addr *rule_find_address(const char *line, const struct hb_addr *addresses,
					size_t count)
{
	for (struct short_text word; *(word = word_next(&line)).text;) {
		struct hb_addr prefix;
		struct error ignored;
		uint32_t length;

		if (addr_parse_prefix(word.text, &prefix, &length, &ignored) || !length)
			continue;
		for (size_t i = 0; i < count; i++)
			if (addr_in_prefix(&addresses[i], &prefix, length))
				return &addresses[i];
	}
	return NULL;
}

bool rule_has_word(const char *line, const char *const *words)
{
	for (struct short_text word; *(word = word_next(&line)).text;)
		for (const char *const *wanted = words; *wanted; wanted++)
			if (!strcasecmp(word.text, *wanted))
				return true;
	return false;
}
