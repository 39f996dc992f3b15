// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/vip/vip_guard.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "reconcile/vip/vip_owner.h"
#include "util/clock.h"
#include "util/thread.h"

/* Switches and routers police ARP, so at most 3,200 frames a second are sent. */
#define FRAMES_PER_TURN 32
#define TURN_MS 10
#define HEARD_AT_ONCE 4096
#define DECISION_WAIT_MS 400

enum guard_fd {
	GUARD_WAKE,
	GUARD_ARP,
	GUARD_ND,
	GUARD_FDS,
};

struct guard_key {
	uint32_t digest;
	uint32_t ifindex;
	struct hb_addr address;
};

struct guarded {
	struct guard_key key;
	struct vip_owner owner;
	bool listed; /* only during vip_guard_publish() */
};

struct vip_guard {
	pthread_mutex_t lock; /* of all that follows */
	ARRAY(struct guarded) vips; /* by key */
	size_t cursor; /* where the next turn begins */
	struct pollfd fds[GUARD_FDS];
	int changed;
	bool running;
	pthread_t thread;
};

/* A greeting has no more than this much of the key. */
static int digest_order(const void *left, const void *right)
{
	return memcmp(left, right, offsetof(struct guard_key, address));
}

static int key_order(const void *left, const void *right)
{
	return memcmp(left, right, sizeof(struct guard_key));
}

static struct guard_key key_of(const struct vip_link *vip)
{
	return (struct guard_key){ arp_nd_digest(&vip->address), vip->ifindex, vip->address };
}

static struct guarded *guard_find(const struct vip_guard *guard, const struct vip_link *vip)
{
	struct guard_key key = key_of(vip);

	return array_search(&guard->vips, &key, key_order);
}

static void guard_note_change(const struct vip_guard *guard, const struct vip_owner *owner,
			      const struct vip_verdict *before)
{
	if (memcmp(before, &owner->link.verdict, sizeof(*before)) != 0)
		eventfd_write(guard->changed, 1);
}

static void guard_hear(struct vip_guard *guard, int fd)
{
	struct arp_nd_message message;
	int heard = 0;

	for (int i = 0; i < HEARD_AT_ONCE && (heard = arp_nd_receive(fd, &message)) >= 0; i++) {
		struct guard_key key = { message.digest, message.ifindex, message.vip };
		struct guarded *vip =
			heard ? array_search(&guard->vips, &key,
					     message.kind == ARP_ND_GREETING ? digest_order
									     : key_order)
			      : NULL;
		struct vip_verdict before;

		if (!vip)
			continue;
		before = vip->owner.link.verdict;
		vip_owner_hear(&vip->owner, &message, clock_ms());
		guard_note_change(guard, &vip->owner, &before);
	}
}

/* Of the VIPs that one fellow answers for on one link, the first watches it for all. */
static void guard_share_watches(struct vip_guard *guard)
{
	struct watch {
		uint32_t ifindex;
		struct vip_verdict verdict;
	};
	ARRAY(struct watch) watches = { 0 };

	array_for_each(vip, &guard->vips) {
		const struct watch watch = { vip->key.ifindex, vip->owner.link.verdict };
		bool watching = watch.verdict.rival == RIVAL_FELLOW &&
				vip->owner.link.role != VIP_ROLE_HOST;

		vip->owner.crowd = guard->vips.count;
		vip->owner.relieved = watching && array_has(&watches, &watch);
		if (watching && !vip->owner.relieved)
			*array_push(&watches) = watch;
	}
	free(watches.items);
}

static void guard_suspect(struct vip_guard *guard, uint32_t ifindex, const uint8_t *mac,
			  int64_t now)
{
	array_for_each(vip, &guard->vips)
		if (vip->key.ifindex == ifindex)
			vip_owner_suspect(&vip->owner, mac, now);
}

/* Gives when the next turn is due. */
static int64_t guard_take_turn(struct vip_guard *guard, int64_t now)
{
	size_t first = guard->cursor;
	int64_t due_ms = INT64_MAX;
	int sent = 0;

	guard_share_watches(guard);
	for (size_t i = 0; i < guard->vips.count; i++) {
		size_t index = (first + i) % guard->vips.count;
		struct vip_owner *owner = &guard->vips.items[index].owner;
		struct vip_verdict before = owner->link.verdict;
		bool watching = before.rival == RIVAL_FELLOW && !owner->deciding;
		struct arp_nd_message message;

		while (sent < FRAMES_PER_TURN && vip_owner_due(owner) <= now) {
			if (vip_owner_step(owner, now, &message)) {
				arp_nd_send(guard->fds[GUARD_ARP].fd, &message);
				sent++;
			}
			guard->cursor = index + 1;
		}
		if (watching && !owner->link.verdict.rival) {
			guard_suspect(guard, owner->link.ifindex, before.rival_mac, now);
			due_ms = now;
		}
		guard_note_change(guard, owner, &before);
		due_ms = MIN(due_ms, vip_owner_due(owner));
	}
	return due_ms;
}

static void *guard_main(void *context)
{
	struct vip_guard *guard = context;
	int64_t turn_ms = 0;

	pthread_mutex_lock(&guard->lock);
	while (guard->running) {
		struct pollfd fds[GUARD_FDS];
		int64_t due_ms = turn_ms + TURN_MS;

		eventfd_read(guard->fds[GUARD_WAKE].fd, &(eventfd_t){ 0 });
		guard_hear(guard, guard->fds[GUARD_ARP].fd);
		guard_hear(guard, guard->fds[GUARD_ND].fd);
		if (clock_ms() >= due_ms) {
			turn_ms = clock_ms();
			due_ms = guard_take_turn(guard, turn_ms);
			due_ms = MAX(due_ms, turn_ms + TURN_MS);
		}
		memcpy(fds, guard->fds, sizeof(fds));
		pthread_mutex_unlock(&guard->lock);
		due_ms -= clock_ms();
		poll(fds, GUARD_FDS, (int)MIN(MAX(due_ms, 0), INT32_MAX));
		pthread_mutex_lock(&guard->lock);
	}
	pthread_mutex_unlock(&guard->lock);
	return NULL;
}

struct vip_guard *vip_guard_open(struct error *err)
{
	struct vip_guard *guard = mem_alloc(1, sizeof(*guard));

	pthread_mutex_init(&guard->lock, NULL);
	for (size_t i = 0; i < GUARD_FDS; i++)
		guard->fds[i] = (struct pollfd){ .fd = -1, .events = POLLIN };
	guard->fds[GUARD_WAKE].fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	guard->changed = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (guard->fds[GUARD_WAKE].fd >= 0 && guard->changed >= 0)
		return guard;
	error_format(err, "cannot make an eventfd: %m");
	vip_guard_close(guard);
	return NULL;
}

void vip_guard_close(struct vip_guard *guard)
{
	bool running;

	if (!guard)
		return;
	pthread_mutex_lock(&guard->lock);
	running = guard->running;
	guard->running = false;
	pthread_mutex_unlock(&guard->lock);
	eventfd_write(guard->fds[GUARD_WAKE].fd, 1);
	if (running)
		pthread_join(guard->thread, NULL);
	for (size_t i = 0; i < GUARD_FDS; i++)
		close(guard->fds[i].fd);
	close(guard->changed);
	free(guard->vips.items);
	free(guard);
}

int vip_guard_fd(const struct vip_guard *guard)
{
	return guard->changed;
}

/* A balancer whose VIPs are all routed needs no thread and no socket. */
static int guard_start(struct vip_guard *guard, enum hb_family family)
{
	int *arp = &guard->fds[GUARD_ARP].fd;
	int *nd = &guard->fds[GUARD_ND].fd;

	if ((*arp < 0 && (*arp = arp_nd_open(HB_IPV4)) < 0) ||
	    (*nd < 0 && family == HB_IPV6 && (*nd = arp_nd_open(HB_IPV6)) < 0))
		return -1;
	guard->running = guard->running || !thread_spawn(&guard->thread, guard_main, guard);
	return guard->running ? 0 : -1;
}

static void guard_fill(const struct vip_guard *guard, struct vip_links *vips)
{
	array_for_each(vip, vips) {
		const struct guarded *known = vip->role ? guard_find(guard, vip) : NULL;

		vip->verdict = known ? known->owner.link.verdict : (struct vip_verdict){ 0 };
		vip->verdict.answers |= vip->role == VIP_ROLE_FIRM || vip->role == VIP_ROLE_HOST;
	}
}

/* The pass may yet fail, so a role that needs no questions waits for vip_guard_publish(). */
static int guard_take_on(struct vip_guard *guard, const struct vip_links *vips, bool *fresh)
{
	array_for_each(vip, vips) {
		struct guarded *known = guard_find(guard, vip);
		struct guard_key key = key_of(vip);

		if (!vip->role)
			continue;
		if (guard_start(guard, vip->address.family))
			return -1;
		if (!known) {
			known = array_insert(&guard->vips, &key, key_order);
			known->key = key;
		}
		if (known->owner.link.role == vip->role ||
		    (known->owner.serving && vip->role != VIP_ROLE_CANDIDATE))
			continue;
		*fresh |= vip->role == VIP_ROLE_CANDIDATE && !vip->verdict.answers;
		vip_owner_set(&known->owner, vip, vip->verdict.answers, clock_ms());
	}
	return 0;
}

static bool guard_is_settled(const struct vip_guard *guard)
{
	array_for_each(vip, &guard->vips)
		if (vip->owner.link.role == VIP_ROLE_CANDIDATE && !vip->owner.settled)
			return false;
	return true;
}

int vip_guard_decide(struct vip_guard *guard, struct vip_links *vips, struct error *err)
{
	int64_t deadline = clock_ms() + DECISION_WAIT_MS;
	bool fresh = false;
	int result = 0;

	pthread_mutex_lock(&guard->lock);
	if (guard_take_on(guard, vips, &fresh))
		result = error_set(err, "cannot listen for ARP: %m");
	eventfd_write(guard->fds[GUARD_WAKE].fd, 1);
	while (!result && fresh && !guard_is_settled(guard) && clock_ms() < deadline) {
		pthread_mutex_unlock(&guard->lock);
		clock_sleep_ms(TURN_MS);
		pthread_mutex_lock(&guard->lock);
	}
	guard_fill(guard, vips);
	pthread_mutex_unlock(&guard->lock);
	return result;
}

bool vip_guard_publish(struct vip_guard *guard, const struct vip_links *vips)
{
	int64_t now = clock_ms();
	bool stopped = false;

	pthread_mutex_lock(&guard->lock);
	array_for_each(vip, vips) {
		struct guarded *known = guard_find(guard, vip);

		if (!known)
			continue;
		known->listed = true;
		stopped |= known->owner.published && !vip->role;
		vip_owner_publish(&known->owner, vip, now);
	}
	for (size_t i = guard->vips.count; i-- > 0;) {
		struct guarded *known = &guard->vips.items[i];
		struct vip_link gone = known->owner.link;
		bool listed = known->listed;

		known->listed = false;
		gone.role = VIP_ROLE_NONE;
		if (!listed)
			vip_owner_publish(&known->owner, &gone, now);
		if (!listed && !known->owner.notices.left)
			array_remove(&guard->vips, known);
	}
	pthread_mutex_unlock(&guard->lock);
	eventfd_write(guard->fds[GUARD_WAKE].fd, 1);
	return stopped;
}
