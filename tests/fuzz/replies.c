// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What backends answer to checks. libcurl reads HTTP, and gives its body to the matcher. */
#include <sys/param.h>

#include "fuzz.h"
#include "health/dns_ping.h"
#include "health/matcher.h"

/* The first line is `expect`. The answer is found in pieces exactly if it is found whole. */
static void matcher_check(const uint8_t *data, size_t size)
{
	char *text = fuzz_text(data, size).data;
	size_t length = strcspn(text, "\n");
	size_t start = MIN(length + 1, size);
	struct check_bytes wanted;
	struct matcher *matcher;
	struct error err;

	text[length] = '\0';
	if (!check_bytes_parse(text, &wanted, &err) && wanted.size) {
		matcher = matcher_new(text);
		for (size_t at = start, piece; at < size; at += piece)
			matcher_feed(matcher, data + at,
				     piece = MIN(size - at, 1U + data[at] * data[at] / 8U));
		assert(matcher->found ==
		       !!memmem(data + start, size - start, wanted.data, wanted.size));
		free(matcher);
	}
	if (!check_question_parse(text, &wanted, &err))
		dns_request(&wanted, 1, text, true);
	free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint16_t id = size > 1 ? data[0] << 8 | data[1] : 0;

	ping_is_reply(data, size, id, false);
	ping_is_reply(data, size, id, true);
	dns_judge(data, size, id, NULL);
	dns_judge(data, size, id, "example.com");
	matcher_check(data, size);
	return 0;
}
