/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the libFuzzer targets share. */
#pragma once

#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "util/file.h"
#include "util/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

__attribute__((constructor)) static void fuzz_init(void)
{
	text_init();
}

/* With a NUL after it. The caller frees it. */
static inline struct buffer fuzz_text(const uint8_t *data, size_t size)
{
	return (struct buffer){ memcpy(mem_alloc(size + 1, 1), data, size), size };
}
