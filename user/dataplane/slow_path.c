// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/slow_path.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_packet.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "dataplane/bpf_util.h"
#include "dataplane/fragment.h"
#include "util/clock.h"
#include "util/log.h"

#define HELD_MAX 2048
#define HELD_BYTES_MAX (4 << 20)
#define HOLD_MS 1000
/* What waited in the ring for longer, while no daemon ran, is of no use to anyone. */
#define STALE_TICKS 2
#define TUNNEL_ROOM 256

struct held {
	struct hb_slow_packet *packet; /* with its frame */
	int64_t since_ms;
	int64_t look_at_ms;
};

struct slow_path {
	struct dataplane *dataplane;
	struct ring_buffer *ring;
	int ring_fd;
	int socket;
	uint32_t tick;
	const struct links *links;
	int logged; /* the last errno that was */
	ARRAY(struct held) held;
	size_t held_bytes;
	struct hb_replay replay; /* for the frames in hand */
};

static void loss_note(struct slow_path *slow)
{
	slow->dataplane->slow_path_losses++;
	if (errno != slow->logged && errno != EAGAIN && errno != ENOBUFS) {
		slow->logged = errno;
		log_line("the slow path cannot send: %m");
	}
}

static uint32_t egress_device(const struct links *links, const struct hb_replay *replay)
{
	array_for_each(link, links) {
		uint32_t tags;
		const struct link *base = links_base(links, link, &tags);

		if (base && base->ifindex == replay->egress && tags == replay->tags)
			return link->ifindex;
	}
	return 0;
}

/* Runs a frame through the program, which counts it or its drop, and sends what comes out. */
static void frame_replay(void *context, const uint8_t *frame, size_t size)
{
	struct slow_path *slow = context;
	struct {
		struct hb_replay replay;
		uint8_t frame[HB_SLOW_FRAME_MAX + TUNNEL_ROOM];
	} data;
	struct xdp_md bounds = { .data = sizeof(data.replay),
				 .data_end = sizeof(data.replay) + size };
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = &data, .data_size_in = bounds.data_end,
		    .data_out = &data, .data_size_out = sizeof(data), .ctx_in = &bounds,
		    .ctx_size_in = sizeof(bounds));
	struct sockaddr_ll link = { .sll_family = AF_PACKET };

	data.replay = slow->replay;
	memcpy(data.frame, frame, size);
	if (bpf_prog_test_run_opts(program_xdp_fd(slow->dataplane->program), &run)) {
		loss_note(slow);
		return;
	}
	if (run.retval != XDP_TX || !data.replay.egress)
		return;
	link.sll_ifindex = (int)egress_device(slow->links, &data.replay);
	if (sendto(slow->socket, data.frame, run.data_size_out - sizeof(data.replay), 0,
		   (struct sockaddr *)&link, sizeof(link)) < 0)
		loss_note(slow);
}

static void packet_replay(struct slow_path *slow, const struct hb_slow_packet *packet)
{
	slow->replay = (struct hb_replay){ HB_MAGIC, packet->ports, packet->protocol, .egress = 0 };
	if (packet->mtu)
		packet_fragment(packet, frame_replay, slow);
	else
		frame_replay(slow, (const uint8_t *)(packet + 1), packet->size);
}

static void held_release(struct slow_path *slow, struct held *held)
{
	packet_replay(slow, held->packet);
	slow->held_bytes -= held->packet->size;
	free(held->packet);
	array_remove(&slow->held, held);
}

/* The oldest give way: a first fragment is seldom more than a moment late. */
static void held_add(struct slow_path *slow, const struct hb_slow_packet *packet)
{
	while (slow->held.count == HELD_MAX || slow->held_bytes + packet->size > HELD_BYTES_MAX)
		held_release(slow, slow->held.items);
	*array_push(&slow->held) =
		(struct held){ mem_copy(packet, sizeof(*packet) + packet->size, 1),
			       .since_ms = clock_ms() };
	slow->held_bytes += packet->size;
}

static bool held_is_due(const struct slow_path *slow, struct held *held, int64_t now)
{
	struct hb_datagram datagram;

	if (now < held->look_at_ms)
		return false;
	/* Each look comes twice as late as the last, so a flood of orphans costs few. */
	held->look_at_ms = MIN(2 * now - held->since_ms + 1, held->since_ms + HOLD_MS);
	return now >= held->since_ms + HOLD_MS ||
	       (!bpf_map_lookup_elem(slow->dataplane->program->maps[MAP_DATAGRAMS],
				     &held->packet->key, &datagram) &&
		datagram.seen != datagram.total);
}

static int on_packet(void *context, void *record, UNUSED size_t size)
{
	const struct hb_slow_packet *packet = record;
	struct slow_path *slow = context;

	if ((int32_t)(slow->tick - packet->tick) > STALE_TICKS)
		slow->dataplane->slow_path_losses++;
	else if (packet->mtu)
		packet_replay(slow, packet);
	else
		held_add(slow, packet);
	return 0;
}

bool slow_path_run(struct slow_path *slow, const struct links *links)
{
	struct error ignored;
	int64_t now;

	slow->links = links;
	pthread_mutex_lock(&slow->dataplane->lock);
	program_now(slow->dataplane->program, &slow->tick, &ignored);
	ring_buffer__consume(slow->ring);
	now = clock_ms();
	for (size_t i = slow->held.count; i-- > 0;)
		if (held_is_due(slow, &slow->held.items[i], now))
			held_release(slow, &slow->held.items[i]);
	pthread_mutex_unlock(&slow->dataplane->lock);
	return slow->held.count;
}

struct slow_path *slow_path_open(struct dataplane *dataplane, struct error *err)
{
	struct slow_path *slow = mem_alloc(1, sizeof(*slow));

	slow->dataplane = dataplane;
	/* The ring passes from each program to the next, so this outlasts them. */
	slow->ring_fd = fcntl(dataplane->program->maps[MAP_SLOW], F_DUPFD_CLOEXEC, 0);
	slow->socket = socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (slow->socket >= 0 &&
	    (slow->ring = ring_buffer__new(slow->ring_fd, on_packet, slow, NULL)))
		return slow;
	error_format(err, "cannot open the slow path: %m");
	slow_path_close(slow);
	return NULL;
}

void slow_path_close(struct slow_path *slow)
{
	if (!slow)
		return;
	array_for_each(held, &slow->held)
		free(held->packet);
	ring_buffer__free(slow->ring);
	close(slow->ring_fd);
	close(slow->socket);
	free(slow->held.items);
	free(slow);
}

int slow_path_fd(const struct slow_path *slow)
{
	return slow->ring_fd;
}
