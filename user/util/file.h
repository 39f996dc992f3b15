/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Whole files: bounded reads, and writes that survive a crash. */
#pragma once

#include <sys/types.h>

#include "util/error.h"

/* The most that a file or a request may hold. */
#define INPUT_MAX (64U << 20)

/* Bytes with a NUL after them. The holder frees `data`. */
struct buffer {
	char *data;
	size_t size;
};

/* "-" is standard input. On failure errno has the cause. */
int file_read(const char *path, size_t limit, struct buffer *out, struct error *err);
/* Afterwards, and after a crash, the file has all of the old content or all of the new. */
int file_replace(const char *path, const void *data, size_t size, mode_t mode, struct error *err);
/* Like mkdir -p. `mode` is for the last directory only. */
int file_make_directory(const char *path, mode_t mode, struct error *err);
/* A descriptor that holds the lock until closed. If another has it: -1, and errno EWOULDBLOCK. */
int file_lock(const char *path, struct error *err);
