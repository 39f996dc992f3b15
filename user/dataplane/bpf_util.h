/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Helpers around libbpf. Nothing is pinned: maps are found by their program's id and their name. */
#pragma once

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdint.h>

#include "util/error.h"

/* Mutes libbpf unless HALBACH_DEBUG is set, and keeps what the two functions below report. */
void bpf_util_init(void);
/* What the driver said of this thread's last failed netlink request, or "". Reading clears it. */
const char *bpf_util_take_kernel_message(char *out, size_t size);
/* Says why this thread's last load of a BPF object failed, given errno. Always -1. */
int bpf_util_explain_load(const char *what, struct error *err);

uint32_t program_id(int program_fd);
bool program_is_named(int program_fd, const char *name);
/* The kernel's digest of its instructions. It does not depend on the maps or their content. */
uint64_t program_tag(int program_fd);
uint32_t map_id(int map_fd);
/* A descriptor of the program's map with that name, or -1 with errno set. `info` may be null. */
int program_open_map(int program_fd, const char *name, struct bpf_map_info *info);
/* Reads a per-CPU value that begins with `count` 64-bit counters, and adds up the CPUs. */
int map_sum_percpu(int map_fd, uint32_t key, size_t value_size, uint64_t *sums, size_t count);

/* A new array map with 32-bit keys, or -1. */
int array_create(const char *name, size_t value_size, uint32_t entries, uint32_t flags,
		 struct error *err);
/* Maps a whole mappable array, or gives null. */
void *array_map(int fd, size_t size, struct error *err);
