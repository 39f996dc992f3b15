// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The balancer: decides what a frame is, and hands it to the step that deals with that. */
#include "neighbour.h"
#include "schedule.h"

#define TCP_FLAGS_OFFSET 13
#define TCP_FIN 0x01
#define TCP_SYN 0x02
#define TCP_RST 0x04
#define TCP_ACK 0x10

/* The VIP that a packet is for. */
struct target {
	const struct hb_directory *directory;
	const struct hb_vip *vip;
	__u64 mask;
	__u64 slot;
};

static __always_inline bool target_find(struct target *target, void *ip, bool ipv6)
{
	target->directory = directory_get();
	if (unlikely(!target->directory))
		return false;
	target->mask = root.directory_mask;
	target->vip = hb_vip_find(target->directory, target->mask, ip_destination(ip, ipv6), ipv6,
				  &target->slot);
	return target->vip;
}

/* As the directory has it, with HB_DIRECTORY_TRACKED. */
static __always_inline __u32 target_service(const struct target *target,
					    const struct hb_tuple *tuple)
{
	__u32 service =
		hb_port_find(target->directory, target->mask,
			     hb_port_key(target->slot, tuple->protocol, tuple->ports >> 16));

	if (likely(service))
		return service;
	return tuple->protocol == IPPROTO_UDP ? READ_ONCE(target->vip->any[1])
					      : READ_ONCE(target->vip->any[0]);
}

/* What no service claims is the host's if it has the address. Passed on otherwise, it would loop.
 */
static __always_inline int target_unclaimed(const struct target *target, int drop)
{
	return target->vip->local ? XDP_PASS : drop;
}

static __always_inline __u32 tcp_kind(__u8 flags)
{
	if (likely(!(flags & (TCP_FIN | TCP_SYN | TCP_RST))))
		return HB_PACKET_TCP;
	if (flags & (TCP_FIN | TCP_RST))
		return HB_PACKET_CLOSE;
	return flags & TCP_ACK ? HB_PACKET_TCP : HB_PACKET_SYN;
}

/* An error about a reply quotes the flow backwards: from the VIP to the client. */
static __always_inline int icmp_steer(struct xdp_md *ctx, const struct target *target, void *ip,
				      bool ipv6)
{
	const __u32 size = 2 * ip_header_size(ipv6) + sizeof(struct icmp_header) + sizeof(__u32);
	void *quoted = ip + ip_header_size(ipv6) + sizeof(struct icmp_header);
	struct hb_tuple tuple = { .ipv6 = ipv6 };
	__u32 service;
	__u32 ports;
	int verdict;

	if (ip + size > frame_end(ctx) || ip_length(ip, ipv6) < size)
		return target_unclaimed(target, DROP(MALFORMED));
	/* The first fragment of a reply has the ports too. */
	if (!ipv6 &&
	    (*(__u8 *)quoted != 0x45 || ((struct iphdr *)quoted)->frag_off & bpf_htons(IP_OFFSET)))
		return target_unclaimed(target, DROP(NO_SERVICE));
	ports = *(__u32 *)(quoted + ip_header_size(ipv6));
	tuple.source = ip_destination(quoted, ipv6);
	tuple.destination = ip_source(quoted, ipv6);
	tuple.ports = ports << 16 | ports >> 16;
	tuple.protocol = ip_protocol(quoted, ipv6);
	if (!hb_vip_is(target->vip, tuple.destination, ipv6) ||
	    (tuple.protocol != IPPROTO_TCP && tuple.protocol != IPPROTO_UDP))
		return target_unclaimed(target, DROP(NO_SERVICE));
	service = target_service(target, &tuple);
	if (!service)
		return target_unclaimed(target, DROP(NO_SERVICE));
	verdict = schedule_error(ctx, service, &tuple, ip_length(ip, ipv6));
	if (verdict < VERDICT_DROP_BASE)
		count_event(HB_EVENT_ICMP_STEERED);
	return verdict;
}

static __always_inline int icmp_handle(struct xdp_md *ctx, const struct target *target,
				       struct ethhdr *eth, bool ipv6)
{
	struct icmp_header *icmp = (void *)(eth + 1) + ip_header_size(ipv6);
	__u32 length = ip_length(eth + 1, ipv6);

	if ((void *)(icmp + 1) > frame_end(ctx) || length < ip_header_size(ipv6) + sizeof(*icmp) ||
	    !frame_has_packet(ctx, length))
		return target_unclaimed(target, DROP(MALFORMED));
	if (icmp_is_error(icmp->type, ipv6))
		return icmp_steer(ctx, target, eth + 1, ipv6);
	if (target->vip->local)
		return XDP_PASS;
	if (icmp->type == icmp_echo_request(ipv6))
		return reply_to_ping(eth, icmp, ipv6);
	if (ipv6 && icmp->type == ND_SOLICITATION) {
		int verdict = neighbour_answer_solicitation(ctx);

		return verdict == XDP_PASS ? DROP(NO_SERVICE) : verdict;
	}
	return DROP(NO_SERVICE);
}

static __always_inline int unusual_handle_in(struct xdp_md *ctx, bool ipv6)
{
	struct ethhdr *eth = frame_holding(ctx, ETH_HLEN + ip_header_size(ipv6));
	struct target target;
	int verdict;
	__u8 protocol;

	if (!eth || !target_find(&target, eth + 1, ipv6))
		return XDP_PASS;
	verdict = ip_check(eth + 1, ipv6);
	if (verdict != VERDICT_NONE)
		return target_unclaimed(&target, verdict);
	protocol = ip_protocol(eth + 1, ipv6);
	if (protocol == icmp_protocol(ipv6))
		return icmp_handle(ctx, &target, eth, ipv6);
	if (protocol == IPPROTO_TCP || protocol == IPPROTO_UDP)
		return target_unclaimed(&target, DROP(MALFORMED));
	if (ipv6 && protocol == IPPROTO_FRAGMENT)
		return target_unclaimed(&target, DROP(FRAGMENT));
	if (ipv6 && (protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
		     protocol == IPPROTO_DSTOPTS))
		return target_unclaimed(&target, DROP(IP_OPTIONS));
	return target_unclaimed(&target, DROP(NO_SERVICE));
}

/* A packet for a VIP that is not plain, whole TCP or UDP. It starts over, off the fast path. */
__noinline int unusual_handle(struct xdp_md *ctx, int ipv6)
{
	return ipv6 ? unusual_handle_in(ctx, true) : unusual_handle_in(ctx, false);
}

/* `protocol` is a constant. */
static __always_inline int transport_handle(struct xdp_md *ctx, const struct target *target,
					    void *ip, const void *end, __u32 protocol, bool ipv6)
{
	const __u32 size = ip_header_size(ipv6) + (protocol == IPPROTO_TCP ? sizeof(struct tcphdr)
									   : sizeof(struct udphdr));
	const __u8 *transport = ip + ip_header_size(ipv6);
	struct hb_tuple tuple = { ip_source(ip, ipv6), ip_destination(ip, ipv6), 0, protocol,
				  ipv6 };
	__u32 length = ip_length(ip, ipv6);
	__u32 extent = end - ip;
	__u32 service;

	if (unlikely(ip + size > end || length < size))
		return unusual_handle(ctx, ipv6);
	if (unlikely(extent < length)) {
		if (!frame_has_packet(ctx, length))
			return unusual_handle(ctx, ipv6);
		extent = length;
	}
	tuple.ports = *(const __u32 *)transport;
	service = target_service(target, &tuple);
	if (unlikely(!service))
		return target_unclaimed(target, DROP(NO_SERVICE));
	return schedule_and_send(ctx, service, &tuple,
				 protocol == IPPROTO_TCP ? tcp_kind(transport[TCP_FLAGS_OFFSET])
							 : HB_PACKET_UDP,
				 length, extent);
}

static __always_inline int ip_handle(struct xdp_md *ctx, void *ip, const void *end, bool ipv6)
{
	struct target target;

	if (unlikely(ip + ip_header_size(ipv6) > end))
		return XDP_PASS;
	if (!target_find(&target, ip, ipv6))
		return ipv6 && unlikely(ip_protocol(ip, ipv6) == IPPROTO_ICMPV6)
			       ? neighbour_answer_solicitation(ctx)
			       : XDP_PASS;
	if (likely(ip_check(ip, ipv6) == VERDICT_NONE)) {
		if (likely(ip_protocol(ip, ipv6) == IPPROTO_TCP))
			return transport_handle(ctx, &target, ip, end, IPPROTO_TCP, ipv6);
		if (likely(ip_protocol(ip, ipv6) == IPPROTO_UDP))
			return transport_handle(ctx, &target, ip, end, IPPROTO_UDP, ipv6);
	}
	return unusual_handle(ctx, ipv6);
}

static __always_inline int frame_handle(struct xdp_md *ctx)
{
	struct ethhdr *eth = frame_start(ctx);
	const void *end = frame_end(ctx);
	__be16 type;

	if (unlikely((void *)(eth + 1) > end))
		return XDP_PASS;
	/* As a member of a packed structure it would be read byte by byte. */
	type = ((const __be16 *)(eth + 1))[-1];
	if (likely(type == bpf_htons(ETH_P_IP)))
		return ip_handle(ctx, eth + 1, end, false);
	if (likely(type == bpf_htons(ETH_P_IPV6)))
		return ip_handle(ctx, eth + 1, end, true);
	return type == bpf_htons(ETH_P_ARP) ? neighbour_answer_arp(ctx) : XDP_PASS;
}

/* The one exit. */
static __always_inline int verdict_apply(__u32 verdict)
{
	struct hb_counters *counters;

	if (likely(verdict < VERDICT_DROP_BASE))
		return verdict;
	counters = array_at(&hb_counters, 0);
	if (counters)
		counters->drops[verdict % HB_COUNTERS_MAX]++;
	return XDP_DROP;
}

SEC("xdp")
int halbach(struct xdp_md *ctx)
{
	return verdict_apply(frame_handle(ctx));
}

/* The same, for drivers that split frames. iproute2 picks between the two by section. */
SEC("xdp.frags")
int halbach_frags(struct xdp_md *ctx)
{
	return verdict_apply(frame_handle(ctx));
}

/* The daemon runs this to read the flow table's clock; user space cannot see jiffies. */
SEC("socket")
int halbach_clock(void)
{
	return clock_ticks();
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
