// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A check's socket, and its diversion to the VIP. */
#include "health/attempt.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "util/addr.h"

/* It is to outlast the check, however late the event loop runs. */
#define STEERING_SLACK_MS 5000
#define TCP_IP_HEADERS 60
#define SEGMENT_MAX 1200
#define SPARES_MAX 256

union socket_address {
	struct sockaddr any;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
};

static union socket_address socket_address(const struct hb_addr *address, uint16_t port)
{
	union socket_address out = { .ipv6 = { .sin6_family = addr_af(address),
					       .sin6_port = htons(port) } };

	memcpy(address->family == HB_IPV6 ? (void *)&out.ipv6.sin6_addr
					  : (void *)&out.ipv4.sin_addr,
	       address->word, addr_size(address));
	return out;
}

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

/* Binds to the source and to the key's port, or else to a free one, which it notes there. */
static int socket_bind(int fd, const struct hb_addr *source, struct hb_probe_key *key)
{
	union socket_address local = socket_address(source, ntohs(key->port));

	if (bind(fd, &local.any, sizeof(local)) ||
	    getsockname(fd, &local.any, &(socklen_t){ sizeof(local) }))
		return -1;
	key->port = local.ipv4.sin_port;
	return 0;
}

static int attempt_steer(struct attempt *attempt, struct hb_probe_key key)
{
	const struct checker_hooks *hooks = &attempt->probe->checker->hooks;
	const struct probe_target *target = &attempt->probe->target;
	struct hb_probe entry = {
		.expires_ns = (attempt->began_ms + target->check.timeout_ms + STEERING_SLACK_MS) *
			      1000000,
		.path = target->path,
		.port = htons(target->check.port),
	};

	memcpy(entry.dummy_dst, target->dummy_dst.word, sizeof(entry.dummy_dst));
	memcpy(entry.vip, target->vip.word, sizeof(entry.vip));
	if (hooks->steer(hooks->context, &key, &entry))
		return -1;
	attempt->key = key;
	return 0;
}

static int attempt_create_socket(struct attempt *attempt, int type, int protocol)
{
	const struct probe_target *target = &attempt->probe->target;
	int segment = MIN(target->path.mtu - TCP_IP_HEADERS, SEGMENT_MAX);

	attempt->fd = socket(addr_af(attempt_peer(attempt)), type | SOCK_NONBLOCK | SOCK_CLOEXEC,
			     protocol);
	if (attempt->fd < 0 || type != SOCK_STREAM)
		return attempt->fd;
	/* A reset ends the check at once, so no later packet needs the diversion. */
	setsockopt(attempt->fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = true },
		   sizeof(struct linger));
	if (target->vip.family)
		setsockopt(attempt->fd, IPPROTO_TCP, TCP_MAXSEG, &segment, sizeof(segment));
	return attempt->fd;
}

static bool attempt_take_spare(struct attempt *attempt, struct hb_probe_key *key)
{
	struct checker *checker = attempt->probe->checker;

	for (size_t i = checker->spares.count; i--;) {
		struct spare *spare = &checker->spares.items[i];

		if (spare->key.family == key->family &&
		    !memcmp(spare->key.local, key->local, sizeof(key->local))) {
			attempt->fd = spare->fd;
			*key = spare->key;
			array_remove(&checker->spares, spare);
			return true;
		}
	}
	return false;
}

int attempt_open_socket(struct attempt *attempt, int type, int protocol)
{
	const struct probe_target *target = &attempt->probe->target;
	struct hb_probe_key key = { .protocol = protocol, .family = target->vip.family };
	bool only_connects = target->check.type == CHECK_TCP && !target->check.send.count &&
			     !target->check.expect.count;

	memcpy(key.local, target->source.word, sizeof(key.local));
	attempt->reusable = only_connects && key.family;
	attempt->reused = attempt->reusable && attempt_take_spare(attempt, &key);
	if (!attempt->reused && (attempt_create_socket(attempt, type, protocol) < 0 ||
				 (key.family && socket_bind(attempt->fd, &target->source, &key))))
		return -1;
	/* Then the reset replaces the handshake's ACK, and the server is never woken. */
	if (only_connects)
		setsockopt(attempt->fd, IPPROTO_TCP, TCP_QUICKACK, &(int){ false }, sizeof(int));
	if (type == SOCK_RAW)
		key.port = htons(attempt->id);
	return key.family && attempt_steer(attempt, key) ? -1 : attempt->fd;
}

int socket_disconnect(int fd)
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
	    checker->spares.count == SPARES_MAX || socket_disconnect(attempt->fd))
		return false;
	if (!attempt->reused &&
	    socket_bind(attempt->fd, &attempt->probe->target.source, &attempt->key))
		return false;
	*array_push(&checker->spares) = (struct spare){ attempt->fd, attempt->key };
	return true;
}

void attempt_close_socket(struct attempt *attempt)
{
	const struct checker_hooks *hooks = &attempt->probe->checker->hooks;

	if (attempt->fd >= 0 && !attempt_leave_spare(attempt))
		close(attempt->fd);
	if (attempt->key.family)
		hooks->unsteer(hooks->context, &attempt->key);
	attempt->fd = -1;
	attempt->key.family = 0;
}

void spares_close(struct checker *checker)
{
	array_for_each(spare, &checker->spares)
		close(spare->fd);
	checker->spares.count = 0;
}
