// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/upper_programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/if_link.h>
#include <stdlib.h>
#include <unistd.h>

/* The kernel allows no loops, and stacks of at most eight devices. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void lift_above(const struct links *links, const struct link *link,
		       bool (*is_own)(const struct link *), struct upper_programs *lifted)
{
	array_for_each(upper, links) {
		LIBBPF_OPTS(bpf_xdp_attach_opts, options);

		/* Only a bond is native above other links, and its members have no program. */
		if (!upper->xdp_program || upper->xdp_mode != XDP_MODE_GENERIC ||
		    !links_is_right_above(links, upper, link) || !is_own(upper))
			continue;
		lift_above(links, upper, is_own, lifted);
		options.old_prog_fd = bpf_prog_get_fd_by_id(upper->xdp_program);
		if (options.old_prog_fd < 0)
			continue;
		if (bpf_xdp_detach((int)upper->ifindex, XDP_FLAGS_SKB_MODE, &options))
			close(options.old_prog_fd);
		else
			*array_push(lifted) = (struct upper_program){ upper, options.old_prog_fd };
	}
}

struct upper_programs upper_programs_lift(const struct links *links, const struct link *link,
					  bool (*is_own)(const struct link *))
{
	struct upper_programs lifted = { 0 };

	lift_above(links, link, is_own, &lifted);
	return lifted;
}

/* The lowest first. One that fails shows as detached when the links are next read. */
void upper_programs_put_back(struct upper_programs *lifted)
{
	for (size_t i = lifted->count; i-- > 0;) {
		bpf_xdp_attach((int)lifted->items[i].link->ifindex, lifted->items[i].fd,
			       XDP_FLAGS_SKB_MODE | XDP_FLAGS_UPDATE_IF_NOEXIST, NULL);
		close(lifted->items[i].fd);
	}
	free(lifted->items);
}
