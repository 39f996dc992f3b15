// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "health/matcher.h"

#include <string.h>
#include <sys/param.h>

struct matcher *matcher_new(const char *expect)
{
	struct matcher *matcher = mem_alloc(1, sizeof(*matcher));
	struct error never;

	check_bytes_parse(expect, &matcher->wanted, &never);
	matcher->found = !matcher->wanted.size;
	return matcher;
}

bool matcher_feed(struct matcher *matcher, const void *data, size_t size)
{
	for (size_t done = 0; done < size && !matcher->found;) {
		size_t taken = MIN(size - done, sizeof(matcher->window) - matcher->held);
		size_t filled = matcher->held + taken;

		memcpy(matcher->window + matcher->held, (const uint8_t *)data + done, taken);
		matcher->found =
			memmem(matcher->window, filled, matcher->wanted.data, matcher->wanted.size);
		matcher->held = MIN(filled, matcher->wanted.size - 1);
		memmove(matcher->window, matcher->window + filled - matcher->held, matcher->held);
		done += taken;
	}
	return matcher->found;
}
