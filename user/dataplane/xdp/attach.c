// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/xdp/attach.h"

#include <errno.h>
#include <linux/if_link.h>
#include <string.h>
#include <unistd.h>

#include "dataplane/bpf_util.h"
#include "dataplane/xdp/libxdp.h"
#include "dataplane/migrate_v2.h"
#include "dataplane/upper_programs.h"

#define EGRESS_NAME "halbach_exit"

const char *xdp_mode_name(enum xdp_mode mode)
{
	return mode == XDP_MODE_GENERIC ? "generic" : "native";
}

static int link_open_program(const struct link *link, uint32_t id, struct error *err)
{
	int fd = bpf_prog_get_fd_by_id(id);

	if (fd < 0)
		return error_set(err, "cannot open XDP program %u on %s: %m%s", id, link->name,
				 errno == EPERM ? " (this needs root)" : "");
	return fd;
}

static int attached_read(const struct link *link, uint32_t id, struct attached_prog *attached,
			 struct error *err)
{
	int fd = link_open_program(link, id, err);
	struct hb_config config;
	int result;

	if (fd < 0)
		return -1;
	result = program_read_config(fd, &config, err);
	*attached = (struct attached_prog){ .kind = ATTACHED_FOREIGN,
					    .program = id,
					    .layout = config.layout,
					    .serial = config.serial,
					    .tag = program_tag(fd),
					    .shared = program_is_dispatcher(fd) };
	if (program_is_named(fd, EGRESS_NAME))
		attached->kind = ATTACHED_EGRESS;
	else if (config.magic && config.layout != HB_LAYOUT_VERSION &&
		 config.layout != MIGRATED_LAYOUT)
		attached->kind = ATTACHED_OTHER_LAYOUT;
	else if (config.magic)
		attached->kind = config.buckets ? ATTACHED_BALANCER : ATTACHED_BLANK;
	close(fd);
	return result;
}

/*
 * Halbach's program under a dispatcher: the newest, or with `oldest` that. A replacement that was
 * cut short leaves two. A dispatcher that cannot be read stays foreign, with the reason in `err`.
 */
static int attached_read_shared(const struct link *link, bool oldest,
				struct attached_prog *attached, struct error *err)
{
	uint32_t ids[SHARERS_MAX];
	int count = dispatcher_list(link->ifindex, ids, err);
	int own = 0;

	if (count > 0)
		*attached = (struct attached_prog){ .kind = ATTACHED_NONE };
	for (int i = 0; i < count; i++) {
		struct attached_prog each;

		if (attached_read(link, ids[i], &each, err))
			return -1;
		own += each.kind != ATTACHED_FOREIGN;
		if (each.kind != ATTACHED_FOREIGN &&
		    (!attached->program || (ids[i] < attached->program) == oldest))
			*attached = each;
	}
	attached->shared = true;
	attached->doubled = own > 1;
	return 0;
}

int attach_inspect(const struct link *link, struct attached_prog *attached, struct error *err)
{
	*attached = (struct attached_prog){ .kind = ATTACHED_NONE };
	if (link->xdp_program && attached_read(link, link->xdp_program, attached, err))
		return -1;
	return attached->shared ? attached_read_shared(link, false, attached, err) : 0;
}

int attach_check(const struct link *link, struct attached_prog *attached, struct error *err)
{
	if (!link->ethernet)
		return error_set(err, "%s is not an Ethernet interface", link->name);
	if (attach_inspect(link, attached, err))
		return -1;
	if (attached->kind == ATTACHED_FOREIGN && attached->shared)
		return error_prefix(err, "%s", link->name);
	if (attached->kind == ATTACHED_FOREIGN)
		return error_set(err,
				 "%s has another XDP program (id %u), which Halbach will not "
				 "remove; to share the interface, load that with xdp-loader",
				 link->name, link->xdp_program);
	if (attached->kind == ATTACHED_OTHER_LAYOUT)
		return error_set(
			err,
			"%s has a Halbach program with another map layout, which keeps forwarding; "
			"run the release that attached it, or \"halbach detach\" first",
			link->name);
	return 0;
}

bool attached_is(const struct attached_prog *attached, const struct program *program)
{
	return attached->kind == ATTACHED_BALANCER && !attached->doubled &&
	       attached->serial == program->config.serial &&
	       attached->tag == program_tag(program_xdp_fd(program));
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
				 *bpf_util_take_kernel_message(message, sizeof(message))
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

/* libxdp has changed the link's program, whose id only the kernel knows. */
static void link_refresh(struct link *link)
{
	LIBBPF_OPTS(bpf_xdp_query_opts, query);

	if (bpf_xdp_query((int)link->ifindex, 0, &query))
		return;
	link->xdp_program = query.drv_prog_id ?: query.skb_prog_id;
	link->xdp_mode = query.skb_prog_id ? XDP_MODE_GENERIC : XDP_MODE_NATIVE;
}

static int link_join(struct link *link, const struct program *program, enum xdp_mode mode,
		     struct error *err)
{
	int result = dispatcher_join(link->ifindex, mode == XDP_MODE_GENERIC, program, err);

	if (result)
		error_format_prefix(err, "%s cannot be shared in %s mode", link->name,
				    xdp_mode_name(mode));
	if (result && mode == XDP_MODE_AUTO)
		result = dispatcher_join(link->ifindex, true, program, &(struct error){ "" });
	link_refresh(link);
	return result;
}

/* Takes all of Halbach's programs out of the dispatcher, but for the one with that id. */
static int link_leave(struct link *link, uint32_t kept, struct error *err)
{
	for (;;) {
		struct attached_prog oldest = { .kind = ATTACHED_NONE };

		if (link->xdp_program && attached_read_shared(link, true, &oldest, err))
			return -1;
		if (!oldest.program || oldest.program == kept)
			return 0;
		if (dispatcher_leave(link->ifindex, link->xdp_mode == XDP_MODE_GENERIC,
				     oldest.program, err))
			return error_prefix(err, "%s", link->name);
		link_refresh(link);
	}
}

/* The new program joins before the old one leaves, so every packet meets one of them. */
static int link_replace_shared(struct link *link, const struct program *program, enum xdp_mode mode,
			       struct error *err)
{
	struct attached_prog newest;

	if (mode != XDP_MODE_AUTO && mode != link->xdp_mode)
		return error_set(err,
				 "%s has libxdp's dispatcher in %s mode, which only unloading all "
				 "its programs can change; set xdp.mode to auto",
				 link->name, xdp_mode_name(link->xdp_mode));
	if (link_join(link, program, link->xdp_mode, err) || attach_inspect(link, &newest, err))
		return -1;
	return link_leave(link, newest.program, err);
}

/* libxdp cannot replace a program that is attached directly, so with one there is a gap. */
static int link_begin_sharing(struct link *link, int old_fd, const struct program *program,
			      enum xdp_mode mode, struct error *err)
{
	enum xdp_mode before = link->xdp_mode;
	struct error ignored;

	if (dispatcher_try(program, err))
		return error_prefix(err, "%s cannot be shared", link->name);
	if (old_fd >= 0 && link_swap(link, old_fd, -1, before, err))
		return -1;
	if (!link_join(link, program, old_fd >= 0 ? mode ?: before : mode, err))
		return 0;
	if (old_fd >= 0)
		link_swap(link, -1, old_fd, before, &ignored);
	return -1;
}

static int link_attach(struct link *link, const struct program *program,
		       struct attach_opts attach_opts, struct error *err)
{
	int program_fd = program_xdp_fd(program);
	struct attached_prog attached;
	int old_fd = -1;
	int result;

	*err = (struct error){ "" };
	if (attach_check(link, &attached, err))
		return -1;
	if (attached.shared)
		return link_replace_shared(link, program, attach_opts.mode, err);
	if (attached.program && (old_fd = link_open_program(link, attached.program, err)) < 0)
		return -1;
	if (attach_opts.shared)
		result = link_begin_sharing(link, old_fd, program, attach_opts.mode, err);
	else if (old_fd < 0)
		result = link_attach_afresh(link, program_fd, attach_opts.mode, err);
	else if (attach_opts.mode == XDP_MODE_AUTO || attach_opts.mode == link->xdp_mode)
		result = link_swap(link, old_fd, program_fd, link->xdp_mode, err);
	else
		result = link_change_mode(link, old_fd, program_fd, attach_opts.mode, err);
	if (old_fd >= 0)
		close(old_fd);
	return result;
}

static bool link_has_own_alone(const struct link *link)
{
	struct attached_prog attached;
	struct error ignored;

	return !attach_inspect(link, &attached, &ignored) && !attached.shared &&
	       attached.kind != ATTACHED_FOREIGN;
}

int attach_program(const struct links *links, struct link *link, const struct program *program,
		   struct attach_opts attach_opts, struct error *err)
{
	struct upper_programs lifted = upper_programs_lift(links, link, link_has_own_alone);
	int result = link_attach(link, program, attach_opts, err);

	upper_programs_put_back(&lifted);
	return result;
}

int attach_egress(struct link *link, struct error *err)
{
	static const struct bpf_insn code[] = {
		{ BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0, .imm = XDP_PASS },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	LIBBPF_OPTS(bpf_prog_load_opts, options, .prog_flags = BPF_F_XDP_HAS_FRAGS);
	int fd = bpf_prog_load(BPF_PROG_TYPE_XDP, EGRESS_NAME, "Dual BSD/GPL", code,
			       ARRAY_SIZE(code), &options);
	int result;

	if (fd < 0)
		return error_set(err, "cannot load a BPF program: %m");
	result = link_swap(link, -1, fd, XDP_MODE_NATIVE, err);
	close(fd);
	return result;
}

static int link_remove_direct(struct link *link, struct error *err)
{
	int fd = link_open_program(link, link->xdp_program, err);
	int result;

	if (fd < 0)
		return -1;
	result = link_swap(link, fd, -1, link->xdp_mode, err);
	close(fd);
	return result;
}

int attach_remove(const struct links *links, struct link *link, struct error *err)
{
	struct attached_prog attached;
	struct upper_programs lifted;
	int result;

	if (attach_inspect(link, &attached, err))
		return -1;
	if (attached.kind == ATTACHED_NONE || attached.kind == ATTACHED_FOREIGN)
		return 0;
	lifted = upper_programs_lift(links, link, link_has_own_alone);
	result = attached.shared ? link_leave(link, 0, err) : link_remove_direct(link, err);
	upper_programs_put_back(&lifted);
	return result ? -1 : 1;
}
