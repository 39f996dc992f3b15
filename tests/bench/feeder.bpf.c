// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * BPF_PROG_TEST_RUN does not restore the frame between repeats. The feeder does, gives it the next
 * flow's source, and tail-calls the program under test. feeder.py has this file's other half.
 */
#include "lib/packet.h"

#define FRAME_WORDS 10
#define SOURCE_BITS 0x3fffff
#define FLOOR_SLOTS 65536
#define FLOOR_BACKENDS 128

/* A short connection is a SYN, six packets and a FIN. These are their flags, a byte for each. */
#define SHORT_PACKETS 8
#define SHORT_FLAGS 0x1110101010101002ULL
#define HANDSHAKE_PACKETS 3
#define BATCH_PACKETS 64
#define BATCHES 4096

struct feed {
	__u64 frame[FRAME_WORDS];
	__u64 random; /* 0 takes the flows in order */
	__u64 next;
	__u64 flows;
	__u64 first; /* the number of the first flow */
	__u64 vips; /* IPv4 flows go to so many addresses in a row */
	__u64 is_short;
	__u64 is_summed;
	__u64 ipv6;
	__u64 timed;
	__u64 last_ns;
	__u64 step; /* of the handshakes */
	__u64 forwarded; /* frames that came back addressed to another host */
	__u32 slowest[BATCHES]; /* when timed: the ns of the slowest packet, of so many in a row */
} feed;

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__type(key, __u32);
	__type(value, __u32);
	__uint(max_entries, 1);
} subject SEC(".maps");

static __always_inline __u32 feed_next_flow(void)
{
	if (!feed.random)
		return feed.next++;
	feed.random = feed.random * 6364136223846793005ULL + 1;
	return (feed.random >> 32) * feed.flows >> 32;
}

/* Each of `flows` places is visited in turn, and holds one connection after another. */
static __always_inline __u32 feed_next_short(struct tcphdr *tcp)
{
	__u32 place = feed.next % feed.flows;
	__u32 visit = feed.next++ / feed.flows + (place * 2654435761U >> 29);
	__u32 flow = visit / SHORT_PACKETS * feed.flows + place;
	__u32 step = visit % SHORT_PACKETS;

	tcp->seq = bpf_htonl(flow * 2246822519U + step * 32);
	((__u8 *)tcp)[TCP_FLAGS_OFFSET] = SHORT_FLAGS >> 8 * step;
	return flow;
}

static __always_inline void feed_time(void)
{
	__u32 *slowest = &feed.slowest[feed.timed++ / BATCH_PACKETS % BATCHES];
	__u64 now = bpf_ktime_get_ns();

	if (feed.last_ns && now - feed.last_ns > *slowest)
		*slowest = now - feed.last_ns;
	feed.last_ns = now;
}

/* The frame as it was at first, or null. */
static __always_inline void *feed_restore(struct xdp_md *ctx)
{
	const int growth = READ_ONCE(ctx->data_end) - READ_ONCE(ctx->data) - sizeof(feed.frame);
	void *frame;

	bpf_xdp_adjust_head(ctx, growth);
	frame = (void *)(long)READ_ONCE(ctx->data);
	if (frame + sizeof(feed.frame) > (void *)(long)READ_ONCE(ctx->data_end))
		return NULL;
	/* Unless the frame has shrunk, its old Ethernet header is overwritten or readdressed. */
	feed.forwarded += *(__u64 *)frame != feed.frame[0] || growth < 0;
#pragma unroll
	for (int i = 0; i < FRAME_WORDS; i++)
		((volatile __u64 *)frame)[i] = feed.frame[i];
	return frame;
}

static __always_inline void feed_sum(struct iphdr *v4)
{
	v4->check = 0;
	v4->check = checksum_finish(checksum_sum(v4, sizeof(*v4)));
}

static __always_inline int feed_request(struct xdp_md *ctx)
{
	void *frame = feed_restore(ctx);
	__be32 source;
	__be16 port;
	__u32 flow;

	if (!frame)
		return XDP_ABORTED;
	flow = feed.first + (feed.is_short
				     ? feed_next_short(frame + ETH_HLEN + sizeof(struct iphdr))
				     : feed_next_flow());
	source = bpf_htonl(flow * 2654435761U & SOURCE_BITS);
	port = bpf_htons(1024 + (flow * 2246822519U >> 17) + (flow >> 22));
	if (unlikely(feed.vips > 1))
		((__u8 *)ip_destination(frame + ETH_HLEN, false))[3] += flow % (__u32)feed.vips;
	if (feed.ipv6) {
		ip_source(frame + ETH_HLEN, true)[3] = source;
		*(__be16 *)(frame + ETH_HLEN + sizeof(struct ipv6hdr)) = port;
	} else {
		*ip_source(frame + ETH_HLEN, false) = source | bpf_htonl(0x64400000);
		*(__be16 *)(frame + ETH_HLEN + sizeof(struct iphdr)) = port;
		if (unlikely(feed.is_summed))
			feed_sum(frame + ETH_HLEN);
	}
	bpf_tail_call(ctx, &subject, 0);
	return XDP_ABORTED;
}

SEC("xdp")
int feeder(struct xdp_md *ctx)
{
	if (unlikely(feed.timed))
		feed_time();
	return feed_request(ctx);
}

/* What sets a NAT session's replies apart from those of the others: the ends of its addresses. */
struct reply {
	__be32 destination;
	__be16 source;
	__be16 destination_port;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct reply);
	__uint(max_entries, 1);
} replies SEC(".maps");

#define SWAP(a, b)                     \
	do {                           \
		typeof(a) first = (a); \
		(a) = (b);             \
		(b) = first;           \
	} while (0)

/* Turns a SYN into its SYN-ACK, which it notes in `replies`, or a SYN-ACK into its ACK. */
static __always_inline void feed_answer(struct ethhdr *eth, bool ipv6)
{
	struct reply *reply = bpf_map_lookup_elem(&replies, &(__u32){ feed.next - 1 });
	struct tcphdr *tcp = (void *)(eth + 1) + ip_header_size(ipv6);
	__be32 *destination = ip_destination(eth + 1, ipv6);
	__be32 *source = ip_source(eth + 1, ipv6);
	const int last = ipv6 ? 3 : 0;

	for (int i = 0; i < ETH_ALEN; i++)
		SWAP(eth->h_dest[i], eth->h_source[i]);
	for (int i = 0; i <= last; i++)
		SWAP(source[i], destination[i]);
	SWAP(tcp->source, tcp->dest);
	SWAP(tcp->seq, tcp->ack_seq);
	tcp->ack_seq = bpf_htonl(bpf_ntohl(tcp->ack_seq) + 1);
	tcp->syn = !tcp->ack;
	tcp->ack = 1;
	if (tcp->syn && reply)
		*reply = (struct reply){ destination[last], ((__be16 *)&source[last])[1],
					 tcp->dest };
}

/* Plays both ends of one handshake after another, and answers what the subject has sent. */
SEC("xdp")
int opener(struct xdp_md *ctx)
{
	struct ethhdr *eth = (void *)(long)READ_ONCE(ctx->data);
	const void *end = (void *)(long)READ_ONCE(ctx->data_end);
	const void *tcp_end = (void *)(eth + 1) + sizeof(struct tcphdr);

	if (feed.step++ % HANDSHAKE_PACKETS == 0)
		return feed_request(ctx);
	if (tcp_end + ip_header_size(false) > end)
		return XDP_ABORTED;
	if (eth->h_proto == ip_ethertype(false))
		feed_answer(eth, false);
	else if (tcp_end + ip_header_size(true) <= end)
		feed_answer(eth, true);
	bpf_tail_call(ctx, &subject, 0);
	return XDP_ABORTED;
}

static __always_inline void reply_write(void *ip, const struct reply *reply, bool ipv6)
{
	const int last = ipv6 ? 3 : 0;
	__be32 *source = &ip_source(ip, ipv6)[last];
	__u32 *ports = ip + ip_header_size(ipv6);

	/* In whole words, since a load that spans two recent stores would stall the subject. */
	*(volatile __u32 *)source = (READ_ONCE(*source) & 0xffff) | (__u32)reply->source << 16;
	*(volatile __u32 *)ports = (READ_ONCE(*ports) & 0xffff) | (__u32)reply->destination_port
									  << 16;
	ip_destination(ip, ipv6)[last] = reply->destination;
}

/* `replies` has been drawn at random beforehand, so that reading it misses no cache. */
SEC("xdp")
int replier(struct xdp_md *ctx)
{
	const struct reply *reply = bpf_map_lookup_elem(&replies, &(__u32){ feed.next++ });
	void *frame = feed_restore(ctx);

	if (!frame || !reply)
		return XDP_ABORTED;
	if (feed.ipv6)
		reply_write(frame + ETH_HLEN, reply, true);
	else
		reply_write(frame + ETH_HLEN, reply, false);
	bpf_tail_call(ctx, &subject, 0);
	return XDP_ABORTED;
}

SEC("xdp")
int empty(void)
{
	return XDP_PASS;
}

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, __u16[FLOOR_SLOTS]);
	__uint(max_entries, 1);
} floor_table SEC(".maps");

static __always_inline int floor_forward(struct xdp_md *ctx, bool ipv6)
{
	const __u32 size = ip_header_size(ipv6);
	void *frame = (void *)(long)READ_ONCE(ctx->data);
	const __u16 *table = bpf_map_lookup_elem(&floor_table, &(__u32){ 0 });
	__u64 key;
	__u64 backend;

	if (!table || frame + ETH_HLEN + size + 4 > (void *)(long)READ_ONCE(ctx->data_end))
		return XDP_PASS;
	key = (__u64)ip_destination(frame + ETH_HLEN, ipv6)[-1] << 32 |
	      *(__u32 *)(frame + ETH_HLEN + size);
	backend = table[key * 0x9e3779b97f4a7c15ULL >> 48];
	if (bpf_xdp_adjust_head(ctx, -(int)size))
		return XDP_DROP;
	frame = (void *)(long)READ_ONCE(ctx->data);
	if (frame + ETH_HLEN + size + 8 > (void *)(long)READ_ONCE(ctx->data_end))
		return XDP_DROP;
#pragma unroll
	for (__u32 at = 0; at < ETH_HLEN + size; at += 8)
		*(volatile __u64 *)(frame + at) = backend;
	return XDP_TX;
}

/* The least that any balancer must do: a fixed-format parse, a multiply, a table read, a push. */
SEC("xdp")
int floor4(struct xdp_md *ctx)
{
	return floor_forward(ctx, false);
}

SEC("xdp")
int floor6(struct xdp_md *ctx)
{
	return floor_forward(ctx, true);
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
