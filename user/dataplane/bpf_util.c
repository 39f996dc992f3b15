// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/bpf_util.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#define MAPS_MAX 64 /* the kernel's limit for one program */

static _Thread_local char kernel_message[256];
static _Thread_local char verifier_message[256];

/* The reason is the last line of the verifier's log, but for the statistics that follow it. */
static void verifier_note(const char *log)
{
	const char *end = log + strlen(log);
	const char *line = end;

	for (const char *at = log; *at; at += strspn(at, "\n")) {
		if (!strncmp(at, "processed ", strlen("processed ")))
			break;
		line = at;
		end = at += strcspn(at, "\n");
	}
	snprintf(verifier_message, sizeof(verifier_message), "%.*s", (int)(end - line), line);
}

PRINTF(2, 0)
static int bpf_util_log(enum libbpf_print_level level, const char *format, va_list arguments)
{
	va_list copy;

	va_copy(copy, arguments);
	if (getenv("HALBACH_DEBUG") && level != LIBBPF_DEBUG)
		vfprintf(stderr, format, copy);
	va_end(copy);
	/* libbpf has no other way to hand over a netlink extended acknowledgement. */
	if (strstr(format, "Kernel error message: %s"))
		snprintf(kernel_message, sizeof(kernel_message), "%s", va_arg(arguments, char *));
	/* Only a log that libbpf allocates itself grows until it has the last line. */
	if (level == LIBBPF_WARN && strstr(format, "'%s': -- BEGIN PROG LOAD LOG --\n%s")) {
		(void)va_arg(arguments, char *);
		verifier_note(va_arg(arguments, char *));
	}
	return 0;
}

void bpf_util_init(void)
{
	libbpf_set_print(bpf_util_log);
}

const char *bpf_util_take_kernel_message(char *out, size_t size)
{
	snprintf(out, size, "%s", kernel_message);
	kernel_message[0] = '\0';
	return out;
}

static bool kernel_is_supported(const struct utsname *host)
{
	return strverscmp(host->release, "6.1") >= 0;
}

int bpf_util_explain_load(const char *what, struct error *err)
{
	int code = errno;
	struct utsname host;

	uname(&host);
	if (!kernel_is_supported(&host))
		error_format(err, "cannot load %s: it needs Linux 6.1 or later, and this is %s",
			     what, host.release);
	else if (*verifier_message)
		error_format(err,
			     "the verifier of Linux %s refused %s: \"%s\"; this is a fault in this "
			     "build of Halbach, so report it with the log that HALBACH_DEBUG=1 "
			     "prints, or build with another version of clang",
			     host.release, what, verifier_message);
	else
		error_format(err, "cannot load %s: %s (%s)", what, strerror(code),
			     code == EPERM && geteuid() ? "this needs root"
							: "HALBACH_DEBUG=1 shows why");
	*verifier_message = '\0';
	return -1;
}

uint32_t program_id(int program_fd)
{
	struct bpf_prog_info info = { 0 };
	uint32_t size = sizeof(info);

	return bpf_obj_get_info_by_fd(program_fd, &info, &size) ? 0 : info.id;
}

bool program_is_named(int program_fd, const char *name)
{
	struct bpf_prog_info info = { 0 };
	uint32_t size = sizeof(info);

	return !bpf_obj_get_info_by_fd(program_fd, &info, &size) && !strcmp(info.name, name);
}

uint64_t program_tag(int program_fd)
{
	struct bpf_prog_info info = { 0 };
	uint32_t size = sizeof(info);
	uint64_t tag;

	bpf_obj_get_info_by_fd(program_fd, &info, &size);
	memcpy(&tag, info.tag, sizeof(tag));
	return tag;
}

uint32_t map_id(int map_fd)
{
	struct bpf_map_info info = { 0 };
	uint32_t size = sizeof(info);

	return bpf_obj_get_info_by_fd(map_fd, &info, &size) ? 0 : info.id;
}

int program_open_map(int program_fd, const char *name, struct bpf_map_info *info)
{
	uint32_t ids[MAPS_MAX];
	struct bpf_prog_info program = { .nr_map_ids = MAPS_MAX, .map_ids = (uintptr_t)ids };
	uint32_t size = sizeof(program);

	if (bpf_obj_get_info_by_fd(program_fd, &program, &size))
		return -1;
	for (uint32_t i = 0; i < program.nr_map_ids && i < MAPS_MAX; i++) {
		struct bpf_map_info map = { 0 };
		int fd = bpf_map_get_fd_by_id(ids[i]);

		if (fd < 0)
			return -1;
		size = sizeof(map);
		if (!bpf_obj_get_info_by_fd(fd, &map, &size) &&
		    !strncmp(map.name, name, BPF_OBJ_NAME_LEN - 1)) {
			if (info)
				*info = map;
			return fd;
		}
		close(fd);
	}
	errno = ENOENT;
	return -1;
}

static const char *privilege_hint(void)
{
	return errno == EPERM && geteuid() ? " (this needs root)" : "";
}

int array_create(const char *name, size_t value_size, uint32_t entries, uint32_t flags,
		 struct error *err)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = flags);
	int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, name, sizeof(uint32_t), value_size, entries,
				&options);

	return fd < 0 ? error_set(err, "cannot create the BPF map %s: %m%s", name, privilege_hint())
		      : fd;
}

void *array_map(int fd, size_t size, struct error *err)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (memory != MAP_FAILED)
		return memory;
	error_format(err, "cannot map a BPF array into memory: %m");
	return NULL;
}

int map_sum_percpu(int map_fd, uint32_t key, size_t value_size, uint64_t *sums, size_t count)
{
	size_t stride = (value_size + 7) / 8;
	int cpus = libbpf_num_possible_cpus();
	uint64_t *values;
	int result;

	if (cpus <= 0)
		return -1;
	values = mem_alloc(cpus * stride, sizeof(*values));
	result = bpf_map_lookup_elem(map_fd, &key, values) ? -1 : 0;
	for (size_t i = 0; i < count; i++) {
		sums[i] = 0;
		for (int cpu = 0; cpu < cpus; cpu++)
			sums[i] += values[cpu * stride + i];
	}
	free(values);
	return result;
}
