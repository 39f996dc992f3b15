// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A check's socket, and how it is steered to the VIP. */
#include "health/attempt.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "health/proxy_header.h"
#include "util/addr.h"

/* It is to outlast the check, however late the event loop runs. */
#define STEERING_SLACK_MS 5000
#define TCP_IP_HEADERS 60
#define SEGMENT_MAX 1200
#define SPARES_MAX 256

const struct hb_addr *attempt_peer(const struct attempt *attempt)
{
	const struct probe_target *target = &attempt->probe->target;

	return target->vip.family ? &target->dummy_dst : &target->backend.address;
}

int attempt_connect(const struct attempt *attempt)
{
	union socket_address peer =
		socket_address(attempt_peer(attempt), attempt->probe->target.check.port);

	return connect(attempt->fd, &peer.any, sizeof(peer)) && errno != EINPROGRESS ? -1 : 0;
}

int attempt_send_proxy_header(const struct attempt *attempt)
{
	const struct check *check = &attempt->probe->target.check;
	struct proxy_ends ends = { .destination = *attempt_peer(attempt),
				   .destination_port = check->port };
	union socket_address local = { 0 };
	struct check_bytes header;

	if (getsockname(attempt->fd, &local.any, &(socklen_t){ sizeof(local) }))
		return -1;
	ends.source = local.any.sa_family == AF_INET6
			      ? addr_from_bytes(AF_INET6, &local.ipv6.sin6_addr)
			      : addr_from_bytes(AF_INET, &local.ipv4.sin_addr);
	ends.source_port = ntohs(local.ipv4.sin_port);
	proxy_header_build(&header, check->header, &ends);
	/* Or the request would wait for the header's ACK, and might be cut off by the reset. */
	setsockopt(attempt->fd, IPPROTO_TCP, TCP_NODELAY, &(int){ true }, sizeof(int));
	return send(attempt->fd, header.data, header.size, MSG_NOSIGNAL) < 0 ? -1 : 0;
}

/* Binds to the source and to `*port`. If that is 0 it takes a free one, and notes it there. */
static int socket_bind(int fd, const struct hb_addr *source, uint16_t *port)
{
	union socket_address local = socket_address(source, *port);

	if (bind(fd, &local.any, sizeof(local)) ||
	    getsockname(fd, &local.any, &(socklen_t){ sizeof(local) }))
		return -1;
	*port = ntohs(local.ipv4.sin_port);
	return 0;
}

static int attempt_steer(struct attempt *attempt, const struct probe_socket *local)
{
	const struct checker_hooks *hooks = &attempt->probe->checker->hooks;
	const struct probe_target *target = &attempt->probe->target;

	if (hooks->steer(hooks->context, local, target, attempt->deadline_ms + STEERING_SLACK_MS))
		return -1;
	attempt->steered = *local;
	return 0;
}

int attempt_renew_steering(struct attempt *attempt)
{
	return attempt->steered.address.family ? attempt_steer(attempt, &attempt->steered) : 0;
}

static int attempt_create_socket(struct attempt *attempt, int type, int protocol)
{
	const struct probe_target *target = &attempt->probe->target;
	int segment = MIN((int)target->mtu - TCP_IP_HEADERS, SEGMENT_MAX);

	attempt->fd = socket(addr_af(attempt_peer(attempt)), type | SOCK_NONBLOCK | SOCK_CLOEXEC,
			     protocol);
	if (attempt->fd >= 0 && target->vrf &&
	    setsockopt(attempt->fd, SOL_SOCKET, SO_BINDTOIFINDEX, &target->vrf,
		       sizeof(target->vrf)))
		return -1;
	if (attempt->fd < 0 || type != SOCK_STREAM)
		return attempt->fd;
	/* A reset ends the check at once, so no later packet needs steering. */
	setsockopt(attempt->fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = true },
		   sizeof(struct linger));
	if (target->vip.family)
		setsockopt(attempt->fd, IPPROTO_TCP, TCP_MAXSEG, &segment, sizeof(segment));
	return attempt->fd;
}

static bool attempt_take_spare(struct attempt *attempt, struct probe_socket *local)
{
	struct checker *checker = attempt->probe->checker;

	for (size_t i = checker->spares.count; i--;) {
		struct spare *spare = &checker->spares.items[i];

		if (addr_equal(&spare->local.address, &local->address) &&
		    spare->vrf == attempt->probe->target.vrf) {
			attempt->fd = spare->fd;
			*local = spare->local;
			array_remove(&checker->spares, spare);
			return true;
		}
	}
	return false;
}

int attempt_open_socket(struct attempt *attempt, int type, int protocol)
{
	const struct probe_target *target = &attempt->probe->target;
	struct probe_socket local = { target->source, .protocol = protocol };
	bool steered = target->vip.family;
	bool only_connects = target->check.type == CHECK_TCP && !target->check.send.count &&
			     !target->check.expect.count && !target->check.header;

	/* The host may have no address to send from, and `source` then has no family. */
	local.address.family = target->vip.family;
	attempt->reusable = only_connects && steered;
	attempt->reused = attempt->reusable && attempt_take_spare(attempt, &local);
	if (!attempt->reused && (attempt_create_socket(attempt, type, protocol) < 0 ||
				 ((steered || target->source.family) &&
				  socket_bind(attempt->fd, &target->source, &local.port))))
		return -1;
	/* Then the reset replaces the handshake's ACK, and the server is never woken. */
	if (only_connects)
		setsockopt(attempt->fd, IPPROTO_TCP, TCP_QUICKACK, &(int){ false }, sizeof(int));
	if (type == SOCK_RAW)
		local.port = attempt->id;
	return steered && attempt_steer(attempt, &local) ? -1 : attempt->fd;
}

int probe_socket_disconnect(int fd)
{
	return connect(fd, &(struct sockaddr){ .sa_family = AF_UNSPEC }, sizeof(struct sockaddr));
}

/*
 * Making, binding and freeing a socket is a quarter of a plain check. Disconnecting resets the
 * connection too, and keeps a port that was asked for by number.
 */
static bool attempt_leave_spare(struct attempt *attempt)
{
	struct checker *checker = attempt->probe->checker;

	if (!attempt->reusable || attempt->outcome != OUTCOME_PASS ||
	    checker->spares.count == SPARES_MAX || probe_socket_disconnect(attempt->fd))
		return false;
	if (!attempt->reused &&
	    socket_bind(attempt->fd, &attempt->probe->target.source, &attempt->steered.port))
		return false;
	*array_push(&checker->spares) =
		(struct spare){ attempt->fd, attempt->steered, attempt->probe->target.vrf };
	return true;
}

void attempt_close_socket(struct attempt *attempt)
{
	const struct checker_hooks *hooks = &attempt->probe->checker->hooks;

	if (attempt->fd >= 0 && !attempt_leave_spare(attempt))
		close(attempt->fd);
	if (attempt->steered.address.family)
		hooks->unsteer(hooks->context, &attempt->steered);
	attempt->fd = -1;
	attempt->steered.address.family = 0;
}

void probe_socket_close_spares(struct checker *checker)
{
	array_for_each(spare, &checker->spares)
		close(spare->fd);
	checker->spares.count = 0;
}
