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
#include "dataplane/xdp/iface_lock.h"
#include "util/clock.h"

#define LEASE_MS 2000
#define POLL_MS 100
#define NS_PER_MS 1000000

struct capture_session {
	struct iface_locks locks;
	struct program *program;
	struct hb_capture *capture;
	struct ring_buffer *ring;
	capture_taker take;
	void *context;
	const char *service;
	bool lapsed;
};

static int on_packet(void *context, void *record, size_t size)
{
	const struct hb_captured *packet = record;
	const struct capture_session *session = context;

	if (session->take)
		session->take(
			session->context,
			&(struct captured){
				packet, size - offsetof(struct hb_captured, frame),
				session->program->services[packet->service].name,
				session->program->globals->backend_info[packet->backend].key });
	return 0;
}

static int capture_compose(const struct program *program, const struct capture_filter *filter,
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

static int capture_start(struct capture_session *session, uint32_t program,
			 const struct capture_filter *filter, struct error *err)
{
	struct hb_capture capture;

	if (iface_locks_open(&session->locks, err) ||
	    !(session->program = program_adopt(program, err)) ||
	    capture_compose(session->program, filter, &capture, err))
		return -1;
	if (!iface_lock_take_map(&session->locks, map_id(session->program->maps[MAP_CAPTURE])))
		return error_set(err, "another capture is running");
	session->capture = array_map(session->program->maps[MAP_CAPTURE], sizeof(capture), err);
	if (!session->capture)
		return -1;
	*session->capture = capture;
	session->ring =
		ring_buffer__new(session->program->maps[MAP_CAPTURED], on_packet, session, NULL);
	if (!session->ring)
		return error_set(err, "cannot open the ring of packets: %m");
	/* What an earlier capture has left. */
	ring_buffer__consume(session->ring);
	return 0;
}

static void capture_renew(struct capture_session *session)
{
	uint64_t now = clock_ms() * NS_PER_MS;

	session->lapsed |=
		__atomic_exchange_n(&session->capture->until_ns,
				    now + (uint64_t)LEASE_MS * NS_PER_MS, __ATOMIC_RELEASE) < now;
	session->program->globals->capturing = true;
}

struct capture_session *capture_open(uint32_t program, const struct capture_filter *filter,
				     capture_taker take, void *context, struct error *err)
{
	struct capture_session *session = mem_alloc(1, sizeof(*session));

	if (capture_start(session, program, filter, err)) {
		capture_close(session);
		return NULL;
	}
	session->take = take;
	session->context = context;
	session->service = filter->service;
	capture_renew(session);
	session->lapsed = false;
	return session;
}

int capture_poll(struct capture_session *session, struct error *err)
{
	/* Its id may go to another. */
	if (session->service && strcmp(session->program->services[session->capture->service].name,
				       session->service) != 0)
		return error_set(err, "service \"%s\" has been removed", session->service);
	capture_renew(session);
	ring_buffer__poll(session->ring, POLL_MS);
	return 0;
}

bool capture_has_lapsed(const struct capture_session *session)
{
	return session->lapsed;
}

bool capture_is_on(const struct capture_session *session, uint32_t program)
{
	int program_fd = bpf_prog_get_fd_by_id(program);
	int fd = program_fd < 0 ? -1 : program_open_map(program_fd, "hb_capture", NULL);
	/* A program that has just been replaced has passed its maps on. */
	bool same =
		program && (fd < 0 || map_id(fd) == map_id(session->program->maps[MAP_CAPTURE]));

	if (fd >= 0)
		close(fd);
	if (program_fd >= 0)
		close(program_fd);
	return same;
}

uint64_t capture_close(struct capture_session *session)
{
	uint64_t missed = 0;

	if (session->capture) {
		session->capture->until_ns = 0;
		if (session->ring)
			ring_buffer__consume(session->ring);
		missed = session->capture->missed;
		munmap(session->capture, sizeof(*session->capture));
	}
	ring_buffer__free(session->ring);
	program_close(session->program);
	iface_locks_close(&session->locks);
	free(session);
	return missed;
}
