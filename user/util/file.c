// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "util/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Stops soon after `limit` bytes. Returns 0, or an errno. */
static int stream_copy(FILE *from, FILE *to, size_t limit)
{
	char chunk[1 << 16];

	for (size_t total = 0, size; !feof(from); total += size) {
		size = fread(chunk, 1, sizeof(chunk), from);
		if (ferror(from))
			return errno;
		if (total + size > limit)
			return EFBIG;
		if (fwrite(chunk, 1, size, to) != size)
			return ENOMEM;
	}
	return 0;
}

int file_read(const char *path, size_t limit, struct buffer *out, struct error *err)
{
	bool named = strcmp(path, "-") != 0;
	FILE *file = named ? fopen(path, "re") : stdin;
	struct buffer text = { 0 };
	FILE *memory;
	int cause;

	if (!file)
		return error_set(err, "%s: %m", path);
	memory = open_memstream(&text.data, &text.size);
	cause = memory ? stream_copy(file, memory, limit) : ENOMEM;
	if (memory)
		fclose(memory);
	if (named)
		fclose(file);
	if (!cause) {
		*out = text;
		return 0;
	}
	free(text.data);
	errno = cause;
	if (cause == EFBIG)
		return error_set(err, "%s: larger than the limit of %zu MiB", path, limit >> 20);
	return error_set(err, "%s: %m", path);
}

/* Closes the descriptor and keeps errno. */
static int close_after(int fd, int result)
{
	int cause = errno;

	close(fd);
	errno = cause;
	return result;
}

static int write_synced(const char *path, const char *data, size_t size, mode_t mode)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);

	if (fd < 0)
		return -1;
	for (size_t done = 0; done < size;) {
		ssize_t written = write(fd, data + done, size - done);

		if (written < 0)
			return close_after(fd, -1);
		done += written;
	}
	return close_after(fd, fsync(fd));
}

static int sync_parent(const char *path)
{
	char *copy = mem_format("%s", path);
	int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	free(copy);
	return fd < 0 ? -1 : close_after(fd, fsync(fd));
}

int file_replace(const char *path, const void *data, size_t size, mode_t mode, struct error *err)
{
	char *aside = mem_format("%s.new", path);
	int result = 0;

	if (write_synced(aside, data, size, mode) || rename(aside, path) || sync_parent(path)) {
		result = error_set(err, "cannot write %s: %m", path);
		unlink(aside);
	}
	free(aside);
	return result;
}

int file_make_directory(const char *path, mode_t mode, struct error *err)
{
	char *copy = mem_format("%s", path);
	int result = 0;

	for (char *slash = copy; *slash && (slash = strchr(slash + 1, '/')) && slash[1];) {
		*slash = '\0';
		mkdir(copy, 0755);
		*slash = '/';
	}
	if (mkdir(path, mode) && errno != EEXIST)
		result = error_set(err, "cannot create %s: %m", path);
	free(copy);
	return result;
}

int file_lock(const char *path, struct error *err)
{
	int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (fd < 0)
		return error_set(err, "cannot open %s: %m", path);
	if (flock(fd, LOCK_EX | LOCK_NB))
		return close_after(fd, error_set(err, "cannot lock %s: %m", path));
	return fd;
}
