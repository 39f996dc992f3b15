// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/xdp/libxdp.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <xdp/libxdp.h>

#include "dataplane/bpf_util.h"
#include "halbach.skel.h"

#define LOOPBACK 1

#define WITHOUT_SHARING "or give Halbach the interface to itself, without xdp.shared"

PRINTF(2, 0)
static int dispatcher_log(UNUSED enum libxdp_print_level level, const char *format,
			  va_list arguments)
{
	return getenv("HALBACH_DEBUG") ? vfprintf(stderr, format, arguments) : 0;
}

bool program_is_dispatcher(int program_fd)
{
	return program_is_named(program_fd, "xdp_dispatcher");
}

int dispatcher_list(uint32_t ifindex, uint32_t ids[SHARERS_MAX], struct error *err)
{
	struct xdp_program *sharer = NULL;
	struct xdp_multiprog *dispatcher;
	int count = 0;

	libxdp_set_print(dispatcher_log);
	dispatcher = xdp_multiprog__get_from_ifindex((int)ifindex);
	if (!libxdp_get_error(dispatcher)) {
		while (count < SHARERS_MAX &&
		       (sharer = xdp_multiprog__next_prog(sharer, dispatcher)))
			ids[count++] = xdp_program__id(sharer);
		xdp_multiprog__close(dispatcher);
	}
	return count
		       ?: error_set(err, "libxdp cannot read the dispatcher: it needs the bpffs "
					 "that it was made with at /sys/fs/bpf, and a libxdp as "
					 "new as its maker's");
}

static int dispatcher_explain(int code, struct error *err)
{
	char message[256];
	struct utsname host;

	uname(&host);
	if (*bpf_util_take_kernel_message(message, sizeof(message)))
		return error_set(err, "%s", message);
	if (code == ENOENT)
		return error_set(err, "libxdp needs bpffs (mount -t bpf bpf /sys/fs/bpf) and its "
				      "file xdp-dispatcher.o; provide them, " WITHOUT_SHARING);
	if (code == EINVAL)
		return error_set(
			err,
			"this libxdp is too old for Linux %s, which refuses the balancer under its "
			"dispatcher; install libxdp 1.5.5 or later, " WITHOUT_SHARING,
			host.release);
	if (code == EPERM)
		return error_set(err,
				 "Linux %s does not allow the BPF extension programs that libxdp's "
				 "dispatcher needs; use a distribution's kernel, " WITHOUT_SHARING,
				 host.release);
	return error_set(err, "libxdp: %s (HALBACH_DEBUG=1 shows why)", strerror(code));
}

static enum xdp_attach_mode attach_mode(bool generic)
{
	return generic ? XDP_MODE_SKB : XDP_MODE_NATIVE;
}

int dispatcher_join(uint32_t ifindex, bool generic, const struct program *program,
		    struct error *err)
{
	struct halbach_bpf *object = program_open_copy(program, err);
	struct xdp_program *copy;
	int code;

	if (!object)
		return -1;
	libxdp_set_print(dispatcher_log);
	copy = xdp_program__from_bpf_obj(object->obj, "xdp.frags");
	code = (int)libxdp_get_error(copy);
	if (!code) {
		code = xdp_program__attach(copy, (int)ifindex, attach_mode(generic), 0);
		xdp_program__close(copy);
	}
	halbach_bpf__destroy(object);
	return code ? dispatcher_explain(-code, err) : 0;
}

int dispatcher_leave(uint32_t ifindex, bool generic, uint32_t id, struct error *err)
{
	struct xdp_program *sharer = xdp_program__from_id(id);
	int code = (int)libxdp_get_error(sharer);

	if (!code) {
		code = xdp_program__detach(sharer, (int)ifindex, attach_mode(generic), 0);
		xdp_program__close(sharer);
	}
	return code ? dispatcher_explain(-code, err) : 0;
}

struct trial {
	const struct program *program;
	struct error *err;
	int result;
};

/* The namespace, and whatever is left on its loopback device, ends with this thread. */
static void *trial_run(void *context)
{
	struct trial *trial = context;
	uint32_t ids[SHARERS_MAX];

	if (unshare(CLONE_NEWNET))
		error_format(trial->err, "cannot make a network namespace to try libxdp in: %m");
	else if (!dispatcher_join(LOOPBACK, true, trial->program, trial->err))
		trial->result = dispatcher_list(LOOPBACK, ids, trial->err) < 0
					? dispatcher_explain(EPERM, trial->err)
					: dispatcher_leave(LOOPBACK, true, ids[0], trial->err);
	return NULL;
}

int dispatcher_try(const struct program *program, struct error *err)
{
	struct trial trial = { program, err, -1 };
	pthread_t thread;

	errno = pthread_create(&thread, NULL, trial_run, &trial);
	if (errno)
		return error_set(err, "cannot start a thread: %m");
	pthread_join(thread, NULL);
	return trial.result;
}
