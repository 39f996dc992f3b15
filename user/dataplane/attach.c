// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/attach.h"

#include <errno.h>
#include <linux/if_link.h>
#include <string.h>
#include <unistd.h>

#include "dataplane/objects.h"
#include "dataplane/program.h"

const char *xdp_mode_name(enum xdp_mode mode)
{
	return mode == XDP_MODE_GENERIC ? "generic" : "native";
}

static int link_open_program(const struct link *link, struct error *err)
{
	int fd = bpf_prog_get_fd_by_id(link->xdp_program);

	if (fd < 0)
		return error_set(err, "cannot open XDP program %u on %s: %m%s", link->xdp_program,
				 link->name, errno == EPERM ? " (this needs root)" : "");
	return fd;
}

static int occupant_read(int fd, enum occupant *occupant, struct error *err)
{
	struct hb_root root;

	if (program_read_root(fd, &root, err))
		return -1;
	if (!root.magic)
		*occupant = OCCUPANT_FOREIGN;
	else if (root.layout != HB_LAYOUT_VERSION)
		*occupant = OCCUPANT_OTHER_LAYOUT;
	else
		*occupant = root.buckets ? OCCUPANT_BALANCER : OCCUPANT_BLANK;
	return 0;
}

int attach_inspect(const struct link *link, enum occupant *occupant, struct error *err)
{
	int result;
	int fd;

	*occupant = OCCUPANT_NONE;
	if (!link->xdp_program)
		return 0;
	fd = link_open_program(link, err);
	if (fd < 0)
		return -1;
	result = occupant_read(fd, occupant, err);
	close(fd);
	return result;
}

int attach_check(const struct link *link, enum occupant *occupant, struct error *err)
{
	if (!link->ethernet)
		return error_set(err, "%s is not an Ethernet interface", link->name);
	if (attach_inspect(link, occupant, err))
		return -1;
	if (*occupant == OCCUPANT_FOREIGN)
		return error_set(
			err, "%s has another XDP program (id %u), which Halbach will not remove",
			link->name, link->xdp_program);
	if (*occupant == OCCUPANT_OTHER_LAYOUT)
		return error_set(
			err,
			"%s has a Halbach program with another map layout, which keeps forwarding; "
			"run the release that attached it, or \"halbach detach\" first",
			link->name);
	return 0;
}

/* The kernel makes the change only if the link still has `old_fd`. Either may be -1 for none. */
static int link_swap(struct link *link, int old_fd, int new_fd, enum xdp_mode mode,
		     struct error *err)
{
	LIBBPF_OPTS(bpf_xdp_attach_opts, options, .old_prog_fd = old_fd < 0 ? 0 : old_fd);
	uint32_t flags = mode == XDP_MODE_GENERIC ? XDP_FLAGS_SKB_MODE : XDP_FLAGS_DRV_MODE;
	int result = bpf_xdp_attach(
		(int)link->ifindex, new_fd,
		flags | (old_fd < 0 ? XDP_FLAGS_UPDATE_IF_NOEXIST : XDP_FLAGS_REPLACE), &options);
	char message[256];

	if (result)
		return error_set(err, "%s refused the change of its %s XDP program: %s", link->name,
				 xdp_mode_name(mode),
				 *objects_take_kernel_message(message, sizeof(message))
					 ? message
					 : strerror(-result));
	link->xdp_program = new_fd < 0 ? 0 : program_id(new_fd);
	link->xdp_mode = mode;
	return 0;
}

static int link_attach_afresh(struct link *link, int program_fd, enum xdp_mode mode,
			      struct error *err)
{
	if (mode != XDP_MODE_AUTO)
		return link_swap(link, -1, program_fd, mode, err);
	if (!link_swap(link, -1, program_fd, XDP_MODE_NATIVE, err))
		return 0;
	return link_swap(link, -1, program_fd, XDP_MODE_GENERIC, err);
}

/* The kernel allows one mode at a time, so this is the one change that has a gap. */
static int link_change_mode(struct link *link, int old_fd, int program_fd, enum xdp_mode mode,
			    struct error *err)
{
	enum xdp_mode before = link->xdp_mode;
	struct error ignored;

	if (link_swap(link, old_fd, -1, before, err))
		return -1;
	if (!link_swap(link, -1, program_fd, mode, err))
		return 0;
	link_swap(link, -1, program_fd, before, &ignored);
	return -1;
}

int attach_program(struct link *link, int program_fd, enum xdp_mode mode, struct error *err)
{
	enum occupant occupant;
	int old_fd;
	int result;

	*err = (struct error){ "" };
	if (attach_check(link, &occupant, err))
		return -1;
	if (occupant == OCCUPANT_NONE)
		return link_attach_afresh(link, program_fd, mode, err);
	old_fd = link_open_program(link, err);
	if (old_fd < 0)
		return -1;
	if (mode == XDP_MODE_AUTO || mode == link->xdp_mode)
		result = link_swap(link, old_fd, program_fd, link->xdp_mode, err);
	else
		result = link_change_mode(link, old_fd, program_fd, mode, err);
	close(old_fd);
	return result;
}

int attach_remove(struct link *link, struct error *err)
{
	enum occupant occupant;
	int result;
	int fd;

	if (attach_inspect(link, &occupant, err))
		return -1;
	if (occupant == OCCUPANT_NONE || occupant == OCCUPANT_FOREIGN)
		return 0;
	fd = link_open_program(link, err);
	if (fd < 0)
		return -1;
	result = link_swap(link, fd, -1, link->xdp_mode, err);
	close(fd);
	return result ? -1 : 1;
}
