// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "util/host_memory.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "util/file.h"

#define UNLIMITED UINT64_MAX

/* The names that one version of cgroups uses. Usage and cache include a cgroup's descendants. */
struct cgroup_version {
	const char *filesystem;
	const char *controller; /* as /proc/self/cgroup has it */
	const char *limit_file;
	const char *usage_file;
	const char
		*cache_keys[2]; /* in memory.stat; neither counts tmpfs, which cannot be dropped */
};

static const struct cgroup_version versions[] = {
	{ "cgroup2", "", "memory.max", "memory.current", { "active_file ", "inactive_file " } },
	{ "cgroup",
	  "memory",
	  "memory.limit_in_bytes",
	  "memory.usage_in_bytes",
	  { "total_active_file ", "total_inactive_file " } },
};

/* Null if it cannot be read. */
static char *text_read(const char *directory, const char *name)
{
	char *path = mem_format("%s/%s", directory, name);
	struct buffer text = { 0 };
	struct error ignored;

	file_read(path, INPUT_MAX, &text, &ignored);
	free(path);
	return text.data;
}

/* The number after `key` at the start of a line, or else `fallback`. */
static uint64_t number_read(const char *directory, const char *name, const char *key,
			    uint64_t fallback)
{
	char *text = text_read(directory, name);
	uint64_t number = fallback;

	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		if (strncmp(line, key, strlen(key)) != 0)
			continue;
		line += strlen(key);
		if (isdigit((unsigned char)line[strspn(line, " ")]))
			number = strtoull(line, NULL, 10);
		break;
	}
	free(text);
	return number;
}

static bool list_has(char *list, const char *word)
{
	for (const char *item; (item = strsep(&list, ","));)
		if (!strcmp(item, word))
			return true;
	return false;
}

static uint64_t cgroup_room(const struct cgroup_version *version, const char *directory)
{
	uint64_t limit = number_read(directory, version->limit_file, "", UNLIMITED);
	/* Version 1 also tells the limits of ancestors that a container cannot see. */
	uint64_t inherited =
		number_read(directory, "memory.stat", "hierarchical_memory_limit ", UNLIMITED);
	uint64_t used = number_read(directory, version->usage_file, "", 0);

	limit = MIN(limit, inherited);
	if (limit == UNLIMITED)
		return UNLIMITED;
	for (size_t i = 0; i < ARRAY_SIZE(version->cache_keys); i++) {
		uint64_t cache = number_read(directory, "memory.stat", version->cache_keys[i], 0);

		used -= MIN(used, cache);
	}
	return limit - MIN(limit, used);
}

/* The least room in the cgroup at `path` below a mount point, and in each one up to that point. */
static uint64_t ancestry_room(const struct cgroup_version *version, const char *root,
			      const char *mount_point, const char *path)
{
	char *directory = mem_format("%s%s%s/", root, mount_point, path);
	char *below = directory + strlen(root) + strlen(mount_point);
	uint64_t least = UNLIMITED;

	for (char *slash; (slash = strrchr(below, '/'));) {
		uint64_t room;

		*slash = '\0';
		room = cgroup_room(version, directory);
		least = MIN(least, room);
	}
	free(directory);
	return least;
}

/* `mount` is a line of mountinfo. In a container it may show only a branch of the hierarchy. */
static uint64_t mount_room(const struct cgroup_version *version, const char *root, char *mount,
			   const char *cgroup)
{
	char *filesystem = strstr(mount, " - ");
	const char *mount_point;
	const char *branch;
	size_t length;

	if (!filesystem)
		return UNLIMITED;
	*filesystem = '\0';
	filesystem += strlen(" - ");
	if (strcmp(strsep(&filesystem, " "), version->filesystem) != 0)
		return UNLIMITED;
	strsep(&filesystem, " ");
	if (*version->controller && !list_has(filesystem, version->controller))
		return UNLIMITED;
	for (int field = 0; field < 3; field++)
		strsep(&mount, " ");
	branch = strsep(&mount, " ");
	mount_point = strsep(&mount, " ");
	if (!branch || !mount_point)
		return UNLIMITED;
	length = strcmp(branch, "/") ? strlen(branch) : 0;
	if (strncmp(cgroup, branch, length) != 0 || (cgroup[length] && cgroup[length] != '/'))
		return UNLIMITED;
	return ancestry_room(version, root, mount_point, cgroup + length);
}

/* This process's path in that version's hierarchy, or null. Lines are "ID:CONTROLLERS:PATH". */
static char *cgroup_find(const struct cgroup_version *version, const char *root)
{
	char *text = text_read(root, "proc/self/cgroup");
	char *path = NULL;

	for (char *rest = text, *line; !path && (line = strsep(&rest, "\n"));) {
		strsep(&line, ":");
		if (list_has(strsep(&line, ":"), version->controller) && line)
			path = mem_format("%s", line);
	}
	free(text);
	return path;
}

static uint64_t hierarchy_room(const struct cgroup_version *version, const char *root)
{
	char *cgroup = cgroup_find(version, root);
	char *mounts = cgroup ? text_read(root, "proc/self/mountinfo") : NULL;
	uint64_t least = UNLIMITED;

	for (char *rest = mounts, *line; cgroup && (line = strsep(&rest, "\n"));) {
		uint64_t room = mount_room(version, root, line, cgroup);

		least = MIN(least, room);
	}
	free(mounts);
	free(cgroup);
	return least;
}

uint64_t host_memory_available_in(const char *root)
{
	uint64_t kib = number_read(root, "proc/meminfo", "MemAvailable:", UNLIMITED);
	uint64_t least = kib == UNLIMITED ? UNLIMITED : kib << 10;

	for (size_t i = 0; i < ARRAY_SIZE(versions); i++) {
		uint64_t room = hierarchy_room(&versions[i], root);

		least = MIN(least, room);
	}
	return least;
}

uint64_t host_memory_available(void)
{
	return host_memory_available_in("");
}
