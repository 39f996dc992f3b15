/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Finding loaded BPF objects again, with no pins: program id, then map ids, then names. */
#pragma once

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdint.h>

#include "util/error.h"

/*
 * Mutes libbpf unless HALBACH_DEBUG is set. It keeps the kernel's last word for the function below.
 */
void bpf_util_init(void);
/*
 * What the driver said about this thread's last failed netlink request, or "". Reading clears it.
 */
const char *bpf_util_take_kernel_message(char *out, size_t size);
/* Says why this thread's last load of a BPF object failed, given errno. Always -1. */
int bpf_util_explain_load(const char *what, struct error *err);

uint32_t program_id(int program_fd);
bool program_is_named(int program_fd, const char *name);
uint32_t map_id(int map_fd);
/* A descriptor of the program's map with that name, or -1 with errno set. `info` may be null. */
int program_open_map(int program_fd, const char *name, struct bpf_map_info *info);
/* Reads a per-CPU value that begins with `count` 64-bit counters, and adds up the CPUs. */
int map_sum_percpu(int map_fd, uint32_t key, size_t value_size, uint64_t *sums, size_t count);
