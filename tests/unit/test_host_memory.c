// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The memory that is left, on hosts described by copies of their files in /proc and /sys. */
#include <sys/sysinfo.h>

#include "stores.h"
#include "util/host_memory.h"

#define MEMINFO "proc/meminfo", "MemTotal:  9000 kB\nMemFree:  10 kB\nMemAvailable:    4000 kB\n"
#define AVAILABLE (4000 * 1024)
#define MOUNTS "proc/self/mountinfo"
#define V2_MOUNT \
	"22 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 22 0:26 / /cg rw shared:4 - cgroup2 x rw\n"
#define IN_V2 MEMINFO, MOUNTS, V2_MOUNT, "proc/self/cgroup", "0::/a/b\n"
#define IN_V1                                                                                    \
	MEMINFO, MOUNTS, v1_mounts, "proc/self/cgroup",                                          \
		"5:cpu:/x\n4:blkio,memory:/box/job\n0::/\n", "cpu/memory.limit_in_bytes", "1\n", \
		"other/memory.limit_in_bytes", "1\n"

static const char v1_mounts[] = "31 22 0:27 / /cpu rw - cgroup cgroup rw,cpu\n"
				"32 22 0:28 /bo /other rw - cgroup cgroup rw,blkio,memory\n"
				"33 22 0:28 /box /mem rw - cgroup cgroup rw,blkio,memory\n";

/* Takes each file's path and then its text. */
#define room_with(...) room_with_files((const char *const[]){ __VA_ARGS__, NULL })

static uint64_t room_with_files(const char *const *files)
{
	char root[] = "/dev/shm/halbach-unit-XXXXXX";
	struct error err;
	uint64_t room;

	assert_non_null(mkdtemp(root));
	for (; *files; files += 2) {
		char *path = mem_format("%s/%s", root, files[0]);
		char *slash = strrchr(path, '/');

		*slash = '\0';
		assert_int_equal(file_make_directory(path, 0700, &err), 0);
		*slash = '/';
		assert_int_equal(file_replace(path, files[1], strlen(files[1]), 0600, &err), 0);
		free(path);
	}
	room = host_memory_available_in(root);
	assert_int_equal(nftw(root, entry_remove, 4, FTW_DEPTH | FTW_PHYS), 0);
	return room;
}

TEST(without_a_lower_limit_the_host_decides)
{
	assert_int_equal(room_with(MEMINFO), AVAILABLE);
	assert_int_equal(room_with(IN_V2, "cg/a/b/memory.max", "max\n"), AVAILABLE);
	assert_int_equal(room_with(IN_V2, "cg/a/b/memory.max", "8000000\n"), AVAILABLE);
	assert_int_equal(room_with(IN_V2, "cg/a/other/memory.max", "1\n"), AVAILABLE);
	assert_int_equal(room_with("proc/meminfo", "", MOUNTS, "1 - cgroup2\n - \n",
				   "proc/self/cgroup", "\n0\n0:\n0::/\n"),
			 UINT64_MAX);
}

TEST(the_fullest_enclosing_cgroup_decides)
{
	assert_int_equal(room_with(IN_V2, "cg/a/b/memory.max", "5000\n", "cg/a/b/memory.current",
				   "1000\n", "cg/a/memory.max", "9000\n", "cg/a/memory.current",
				   "8000\n"),
			 1000);
	assert_int_equal(room_with(IN_V2, "cg/memory.max", "700\n"), 700);
	assert_int_equal(
		room_with(IN_V2, "cg/a/b/memory.max", "5000\n", "cg/a/b/memory.current", "5001\n"),
		0);
}

TEST(file_cache_is_room_and_tmpfs_is_not)
{
	assert_int_equal(room_with(IN_V2, "cg/a/memory.max", "5000\n", "cg/a/memory.current",
				   "5000\n", "cg/a/memory.stat",
				   "file 4300\nshmem 4000\ninactive_file 100\nactive_file 200\n"),
			 300);
}

TEST(version_1_is_read_through_a_mount_of_one_branch)
{
	assert_int_equal(room_with(IN_V1, "mem/job/memory.limit_in_bytes", "5000\n",
				   "mem/job/memory.usage_in_bytes", "4000\n", "mem/job/memory.stat",
				   "active_file 1\ntotal_inactive_file 20\ntotal_active_file 30\n"),
			 1050);
	assert_int_equal(room_with(IN_V1, "mem/memory.limit_in_bytes", "9223372036854771712\n",
				   "mem/memory.usage_in_bytes", "100\n", "mem/memory.stat",
				   "hierarchical_memory_limit 900\n"),
			 800);
}

TEST(this_host_has_some_of_its_memory_left)
{
	struct sysinfo host;

	assert_int_equal(sysinfo(&host), 0);
	assert_in_range(host_memory_available(), 1, (uint64_t)host.totalram * host.mem_unit);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(without_a_lower_limit_the_host_decides),
		cmocka_unit_test(the_fullest_enclosing_cgroup_decides),
		cmocka_unit_test(file_cache_is_room_and_tmpfs_is_not),
		cmocka_unit_test(version_1_is_read_through_a_mount_of_one_branch),
		cmocka_unit_test(this_host_has_some_of_its_memory_left),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
