// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "net/sysctl.h"

#include <stdio.h>
#include <stdlib.h>

#include "util/file.h"

#define PATH_FORMAT "/proc/sys/net/ipv4/conf/%s/%s"
#define VALUE_MAX 32

int sysctl_read(const char *device, const char *name, int *value, struct error *err)
{
	char *path = mem_format(PATH_FORMAT, device, name);
	struct buffer content;
	int result = file_read(path, VALUE_MAX, &content, err);

	free(path);
	if (result)
		return -1;
	*value = (int)strtol(content.data, NULL, 10);
	free(content.data);
	return 0;
}

int sysctl_write(const char *device, const char *name, int value, struct error *err)
{
	char *path = mem_format(PATH_FORMAT, device, name);
	FILE *file = fopen(path, "we");
	int result = 0;

	/* The kernel sees the value, and can refuse it, only when the stream is closed. */
	if (file)
		fprintf(file, "%d\n", value);
	if (!file || fclose(file))
		result = error_set(err, "cannot set net.ipv4.conf.%s.%s to %d: %m", device, name,
				   value);
	free(path);
	return result;
}
