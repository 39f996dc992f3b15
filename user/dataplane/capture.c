// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/capture.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "dataplane/bpf_util.h"
#include "dataplane/iface_lock.h"
#include "util/clock.h"

#define LEASE_MS 2000
#define POLL_MS 100
#define NS_PER_MS 1000000

struct tap {
	struct claims claims;
	struct program *program;
	struct hb_capture *capture;
	struct ring_buffer *ring;
	tap_taker take;
	void *context;
	const char *service;
	bool lapsed;
};

static int on_packet(void *context, void *record, size_t size)
{
	const struct hb_captured *packet = record;
	const struct tap *tap = context;

	if (tap->take)
		tap->take(tap->context,
			  &(struct tapped){ packet, size - offsetof(struct hb_captured, frame),
					    tap->program->services[packet->service].name,
					    tap->program->members[packet->member].address });
	return 0;
}

static int capture_compose(const struct program *program, const struct tap_filter *filter,
			   struct hb_capture *capture, struct error *err)
{
	*capture = (struct hb_capture){ .interval_ns = UINT64_C(1000) * NS_PER_MS / filter->rate,
					.client = filter->client,
					.drops_only = filter->drops_only };
	for (uint32_t bit = 0; bit < filter->client_bits; bit++)
		capture->client_mask[bit / 32] |= htonl(1U << (31 - bit % 32));
	for (uint16_t id = 1; filter->service && *filter->service && id < HB_SERVICE_IDS; id++)
		if (!strcmp(program->services[id].name, filter->service))
			capture->service = id;
	return filter->service && !capture->service
		       ? error_set(err, "there is no service \"%.64s\"", filter->service)
		       : 0;
}

static int tap_start(struct tap *tap, uint32_t program, const struct tap_filter *filter,
		     struct error *err)
{
	struct hb_capture capture;

	if (claims_open(&tap->claims, err) || !(tap->program = program_adopt(program, err)) ||
	    capture_compose(tap->program, filter, &capture, err))
		return -1;
	if (!claim_take_map(&tap->claims, map_id(tap->program->maps[MAP_CAPTURE])))
		return error_set(err, "another capture is running");
	tap->capture = array_map(tap->program->maps[MAP_CAPTURE], sizeof(capture), err);
	if (!tap->capture)
		return -1;
	*tap->capture = capture;
	tap->ring = ring_buffer__new(tap->program->maps[MAP_CAPTURED], on_packet, tap, NULL);
	if (!tap->ring)
		return error_set(err, "cannot open the ring of packets: %m");
	/* What an earlier capture has left. */
	ring_buffer__consume(tap->ring);
	return 0;
}

static void tap_renew(struct tap *tap)
{
	uint64_t now = clock_ms() * NS_PER_MS;

	tap->lapsed |=
		__atomic_exchange_n(&tap->capture->until_ns, now + (uint64_t)LEASE_MS * NS_PER_MS,
				    __ATOMIC_RELEASE) < now;
}

struct tap *tap_open(uint32_t program, const struct tap_filter *filter, tap_taker take,
		     void *context, struct error *err)
{
	struct tap *tap = mem_alloc(1, sizeof(*tap));

	if (tap_start(tap, program, filter, err)) {
		tap_close(tap);
		return NULL;
	}
	tap->take = take;
	tap->context = context;
	tap->service = filter->service;
	tap_renew(tap);
	tap->lapsed = false;
	return tap;
}

int tap_poll(struct tap *tap, struct error *err)
{
	/* Its id may go to another. */
	if (tap->service &&
	    strcmp(tap->program->services[tap->capture->service].name, tap->service) != 0)
		return error_set(err, "service \"%s\" has been removed", tap->service);
	tap_renew(tap);
	ring_buffer__poll(tap->ring, POLL_MS);
	return 0;
}

bool tap_has_lapsed(const struct tap *tap)
{
	return tap->lapsed;
}

bool tap_is_on(const struct tap *tap, uint32_t program)
{
	int program_fd = bpf_prog_get_fd_by_id(program);
	int fd = program_fd < 0 ? -1 : program_open_map(program_fd, "hb_capture", NULL);
	/* A program that has just been replaced has passed its maps on. */
	bool same = program && (fd < 0 || map_id(fd) == map_id(tap->program->maps[MAP_CAPTURE]));

	if (fd >= 0)
		close(fd);
	if (program_fd >= 0)
		close(program_fd);
	return same;
}

uint64_t tap_close(struct tap *tap)
{
	uint64_t missed = 0;

	if (tap->capture) {
		tap->capture->until_ns = 0;
		if (tap->ring)
			ring_buffer__consume(tap->ring);
		missed = tap->capture->missed;
		munmap(tap->capture, sizeof(*tap->capture));
	}
	ring_buffer__free(tap->ring);
	program_close(tap->program);
	claims_close(&tap->claims);
	free(tap);
	return missed;
}
