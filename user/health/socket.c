// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A check's socket, and its diversion to the VIP. */
#include "health/attempt.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "util/addr.h"

/* It is to outlast the check, however late the event loop runs. */
#define DIVERSION_SLACK_MS 5000
#define TCP_IP_HEADERS 60
#define SEGMENT_MAX 1200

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

	return target->vip.family ? &target->decoy : &target->backend;
}

int attempt_connect(const struct attempt *attempt)
{
	union socket_address peer =
		socket_address(attempt_peer(attempt), attempt->probe->target.check.port);

	return connect(attempt->fd, &peer.any, sizeof(peer)) && errno != EINPROGRESS ? -1 : 0;
}

static int attempt_divert(struct attempt *attempt, int type, int protocol)
{
	const struct checker_hooks *hooks = &attempt->probe->checker->hooks;
	const struct probe_target *target = &attempt->probe->target;
	union socket_address local = socket_address(&target->source, 0);
	struct hb_probe_key key = { .port = htons(attempt->id), protocol, target->vip.family };
	struct hb_probe entry = {
		.expires_ns = (attempt->began_ms + target->check.timeout_ms + DIVERSION_SLACK_MS) *
			      1000000,
		.path = target->path,
		.port = htons(target->check.port),
	};

	if (bind(attempt->fd, &local.any, sizeof(local)) ||
	    getsockname(attempt->fd, &local.any, &(socklen_t){ sizeof(local) }))
		return -1;
	if (type != SOCK_RAW)
		key.port = local.ipv4.sin_port;
	memcpy(key.local, target->source.word, sizeof(key.local));
	memcpy(entry.decoy, target->decoy.word, sizeof(entry.decoy));
	memcpy(entry.vip, target->vip.word, sizeof(entry.vip));
	if (hooks->divert(hooks->context, &key, &entry))
		return -1;
	attempt->key = key;
	return 0;
}

static void attempt_tune_tcp(const struct attempt *attempt)
{
	const struct probe_target *target = &attempt->probe->target;
	int segment = MIN(target->path.mtu - TCP_IP_HEADERS, SEGMENT_MAX);

	/* A reset ends the check at once, so no later packet needs the diversion. */
	setsockopt(attempt->fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = true },
		   sizeof(struct linger));
	/* Where connecting is all, the reset replaces the ACK, and the server is
	 * never woken. */
	if (target->check.type == CHECK_TCP && !target->check.send.count &&
	    !target->check.expect.count)
		setsockopt(attempt->fd, IPPROTO_TCP, TCP_QUICKACK, &(int){ false }, sizeof(int));
	else if (target->vip.family)
		setsockopt(attempt->fd, IPPROTO_TCP, TCP_MAXSEG, &segment, sizeof(segment));
}

int attempt_open_socket(struct attempt *attempt, int type, int protocol)
{
	attempt->fd = socket(addr_af(attempt_peer(attempt)), type | SOCK_NONBLOCK | SOCK_CLOEXEC,
			     protocol);
	if (attempt->fd < 0)
		return -1;
	if (type == SOCK_STREAM)
		attempt_tune_tcp(attempt);
	return attempt->probe->target.vip.family && attempt_divert(attempt, type, protocol)
		       ? -1
		       : attempt->fd;
}

void attempt_close_socket(struct attempt *attempt)
{
	const struct checker_hooks *hooks = &attempt->probe->checker->hooks;

	if (attempt->fd >= 0)
		close(attempt->fd);
	if (attempt->key.family)
		hooks->undivert(hooks->context, &attempt->key);
	attempt->fd = -1;
	attempt->key.family = 0;
}
