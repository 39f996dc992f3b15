// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/tc/tcx.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

/* The headers of Linux 6.1 lack these. */
#define ATTACH_TCX_INGRESS 46
#define ATTACH_TCX_EGRESS 47
#define ATTACH_BEFORE (1U << 3)

static enum bpf_attach_type hook_type(struct tcx_hook hook)
{
	uint32_t type = hook.egress ? ATTACH_TCX_EGRESS : ATTACH_TCX_INGRESS;

	return type;
}

struct tcx_list tcx_read(struct tcx_hook hook)
{
	struct tcx_list list = { .count = TCX_PROGRAMS_MAX };
	int result =
		bpf_prog_query((int)hook.ifindex, hook_type(hook), 0, NULL, list.ids, &list.count);

	/* Linux 6.6 says that of a device that has none. */
	list.supported = !result || result == -ENOENT;
	if (result)
		list.count = 0;
	return list;
}

bool tcx_program_is(uint32_t id, const char *prefix)
{
	struct bpf_prog_info info = { 0 };
	int fd = bpf_prog_get_fd_by_id(id);

	if (fd < 0)
		return false;
	bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){ sizeof(info) });
	close(fd);
	return !strncmp(info.name, prefix, strlen(prefix));
}

int tcx_prepend(struct tcx_hook hook, int program_fd)
{
	return bpf_prog_attach(program_fd, (int)hook.ifindex, hook_type(hook), ATTACH_BEFORE) ? -1
											      : 0;
}

int tcx_remove(struct tcx_hook hook, uint32_t id)
{
	int fd = bpf_prog_get_fd_by_id(id);
	int result;

	if (fd < 0)
		return errno == ENOENT ? 0 : -1;
	result = bpf_prog_detach2(fd, (int)hook.ifindex, hook_type(hook));
	close(fd);
	errno = -result;
	return result && result != -ENOENT ? -1 : 0;
}
