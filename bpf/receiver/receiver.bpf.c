// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The receiver for kernels that do not let BPF ask conntrack. */
#include "receiver/receiver.h"

static __always_inline bool conntrack_has(__attribute__((unused)) struct __sk_buff *skb,
					  __attribute__((unused)) struct bpf_sock_tuple *tuple,
					  __attribute__((unused)) __u32 size)
{
	return false;
}
