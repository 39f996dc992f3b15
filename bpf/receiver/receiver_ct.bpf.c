// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The receiver that asks conntrack too. It is an object of its own, because libbpf refuses one that
 * so much as names a kernel function if the kernel has no BTF.
 */
#include "receiver/receiver.h"

struct nf_conn {
	int opaque;
};

/* As Linux 6.1 has it. Later kernels accept this size too. */
struct bpf_ct_opts {
	__s32 netns_id;
	__s32 error;
	__u8 l4proto;
	__u8 reserved[3];
};

extern struct nf_conn *bpf_skb_ct_lookup(struct __sk_buff *skb, struct bpf_sock_tuple *tuple,
					 __u32 size, struct bpf_ct_opts *options,
					 __u32 options_size) __ksym;
extern void bpf_ct_release(struct nf_conn *connection) __ksym;

static __always_inline bool conntrack_has(struct __sk_buff *skb, struct bpf_sock_tuple *tuple,
					  __u32 size)
{
	struct bpf_ct_opts options = { BPF_F_CURRENT_NETNS, .l4proto = IPPROTO_TCP };
	struct nf_conn *connection = bpf_skb_ct_lookup(skb, tuple, size, &options, sizeof(options));

	if (!connection)
		return false;
	bpf_ct_release(connection);
	return true;
}
