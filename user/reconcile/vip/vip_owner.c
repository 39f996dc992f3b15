// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/vip/vip_owner.h"

#include <string.h>
#include <sys/param.h>

#define DECIDING_QUESTIONS 3
#define DECIDING_GAP_MS 70
/* A rival that falls silent is given up after the first of these, and all the questions' gaps. */
#define WATCH_MS 1000
#define DOUBTING_QUESTIONS 4
#define DOUBTING_GAP_MS 500
/* The first of those go to the rival alone. */
#define UNICAST_QUESTIONS 2
/* Finds a second owner, as after a partition. */
#define SURVEY_MS 5000
#define SURVEY_GAP_MS 50
/* One in so many is a claim, in case a neighbour has missed the others. */
#define SURVEYS_PER_CLAIM 6
#define FIRST_GREETING_MS 150
#define GREETING_MS 2500
#define DEFEND_INTERVAL_MS 10000
#define CLAIMS 5
#define CLAIM_GAP_MS 500
#define NOTICES 3
#define NOTICE_GAP_MS 100
#define GREETING_DUE 0x80

static bool owner_has_rival(const struct vip_owner *owner, const uint8_t *mac)
{
	return owner->link.verdict.rival && !memcmp(owner->link.verdict.rival_mac, mac, ETH_ALEN);
}

static void owner_forget_rival(struct vip_owner *owner)
{
	owner->link.verdict = (struct vip_verdict){ .answers = owner->link.verdict.answers };
	owner->misses = 0;
}

static void owner_claim(struct vip_owner *owner, int64_t now)
{
	owner->claims = (struct repetition){ CLAIMS, now };
}

static void owner_decide(struct vip_owner *owner, int64_t now)
{
	owner->deciding = true;
	owner->misses = 0;
	owner->ask_ms = now;
}

static void owner_greet(struct vip_owner *owner, const uint8_t *mac, uint8_t flags)
{
	owner->greeting = GREETING_DUE | flags;
	memcpy(owner->greeted, mac, ETH_ALEN);
}

/* Of two fellows, one may now be the better owner. */
static void owner_tell_of_backends(struct vip_owner *owner, int64_t now)
{
	if (owner->link.verdict.answers)
		owner->notices = (struct repetition){ NOTICES, now };
	else if (owner->link.verdict.rival)
		owner_greet(owner, owner->link.verdict.rival_mac, GREETING_ASKS);
}

void vip_owner_set(struct vip_owner *owner, const struct vip_link *link, bool resumed, int64_t now)
{
	const struct vip_link before = owner->link;
	bool answered = resumed || (before.verdict.answers && before.role != VIP_ROLE_HOST);

	owner->link = *link;
	owner->link.verdict = before.verdict;
	if (link->role == before.role) {
		if (link->cut_off != before.cut_off && link->role == VIP_ROLE_CANDIDATE)
			owner_tell_of_backends(owner, now);
		if (answered && memcmp(link->mac, before.mac, ETH_ALEN) != 0)
			owner_claim(owner, now);
		return;
	}
	owner->link.verdict.answers =
		link->role == VIP_ROLE_CANDIDATE ? answered : link->role != VIP_ROLE_NONE;
	owner->published |= resumed;
	owner->settled = false;
	owner->claims.left = 0;
	owner_forget_rival(owner);
	owner_decide(owner, now);
	/* A restart takes nothing from a fellow. Whoever gives the host an address announces it. */
	if (link->role == VIP_ROLE_FIRM ? !resumed : link->role == VIP_ROLE_CANDIDATE && answered)
		owner_claim(owner, now);
}

void vip_owner_publish(struct vip_owner *owner, const struct vip_link *link, int64_t now)
{
	bool published = vip_link_is_answered(link) || link->role == VIP_ROLE_HOST;

	vip_owner_set(owner, link, false, now);
	if (published != owner->published)
		owner->notices = (struct repetition){ published ? 0 : NOTICES, now };
	owner->published = published;
	owner->serving = link->role != VIP_ROLE_NONE;
}

static void owner_doubt(struct vip_owner *owner, int64_t now)
{
	owner->link.verdict.rival = RIVAL_UNKNOWN;
	owner->doubt_ms = now + (owner->settled ? GREETING_MS : FIRST_GREETING_MS);
}

static void owner_note_rival(struct vip_owner *owner, const uint8_t *mac, int64_t now)
{
	if (!owner_has_rival(owner, mac)) {
		memcpy(owner->link.verdict.rival_mac, mac, ETH_ALEN);
		owner_doubt(owner, now);
	}
	owner->deciding = false;
	owner->misses = 0;
	owner->heard_ms = now;
	owner->ask_ms = now + WATCH_MS;
}

static void owner_hear_claim(struct vip_owner *owner, const uint8_t *mac, int64_t now)
{
	const struct vip_verdict *verdict = &owner->link.verdict;
	bool contested = verdict->answers && owner->link.role == VIP_ROLE_CANDIDATE;

	owner_note_rival(owner, mac, now);
	if (verdict->rival != RIVAL_FELLOW || contested)
		owner_greet(owner, mac, GREETING_ASKS);
	/* One that is firm expects fellows, and first waits to hear whether this is one. */
	if ((verdict->rival == RIVAL_STRANGER ? verdict->answers
					      : contested && verdict->rival == RIVAL_UNKNOWN) &&
	    !owner->claims.left &&
	    (!owner->defended_ms || now - owner->defended_ms >= DEFEND_INTERVAL_MS)) {
		owner->claims = (struct repetition){ 1, now };
		owner->defended_ms = now;
	}
}

/* One that is firm comes first, then one that has backends, then the lower MAC address. */
static bool fellow_outranks(const struct vip_owner *owner, const struct arp_nd_message *message)
{
	bool cut_off = message->flags & GREETING_CUT_OFF;

	if (message->flags & GREETING_FIRM)
		return true;
	if (cut_off != owner->link.cut_off)
		return !cut_off;
	return memcmp(message->from, owner->link.mac, ETH_ALEN) < 0;
}

static void owner_hear_fellow_answers(struct vip_owner *owner, const struct arp_nd_message *message,
				      int64_t now)
{
	struct vip_verdict *verdict = &owner->link.verdict;

	owner_note_rival(owner, message->from, now);
	verdict->rival = RIVAL_FELLOW;
	owner->settled = true;
	if (owner->link.role != VIP_ROLE_CANDIDATE)
		return;
	if (fellow_outranks(owner, message)) {
		verdict->answers = false;
		owner->claims.left = 0;
	} else if (!verdict->answers && message->flags & GREETING_CUT_OFF && !owner->link.cut_off) {
		verdict->answers = true;
		owner_claim(owner, now);
	}
}

/*
 * Anyone can say that, so one that keeps quiet asks before it takes over. If answers go on coming,
 * they are from that host's kernel, and it is as bad as any stranger.
 */
static void owner_hear_fellow_stops(struct vip_owner *owner, bool notice, int64_t now)
{
	if (owner->link.verdict.rival == RIVAL_FELLOW)
		owner_doubt(owner, now);
	if (notice && owner->link.verdict.answers) {
		owner_forget_rival(owner);
		owner_claim(owner, now);
	} else if (notice && !owner->deciding) {
		owner_decide(owner, now);
	}
}

void vip_owner_suspect(struct vip_owner *owner, const uint8_t *mac, int64_t now)
{
	if (owner_has_rival(owner, mac) && !owner->deciding)
		owner_decide(owner, now);
}

void vip_owner_hear(struct vip_owner *owner, const struct arp_nd_message *message, int64_t now)
{
	if (!memcmp(message->from, owner->link.mac, ETH_ALEN))
		return;
	if (message->kind == ARP_ND_GREETING && message->flags & GREETING_ASKS)
		owner_greet(owner, message->from, 0);
	if (owner->link.role == VIP_ROLE_NONE)
		return;
	if (message->kind == ARP_ND_CLAIM && owner->link.role != VIP_ROLE_HOST)
		owner_hear_claim(owner, message->from, now);
	else if (message->kind == ARP_ND_GREETING && message->flags & GREETING_ANSWERS)
		owner_hear_fellow_answers(owner, message, now);
	else if (message->kind == ARP_ND_GREETING && owner_has_rival(owner, message->from))
		owner_hear_fellow_stops(owner, message->flags & GREETING_NOTICE, now);
}

static int64_t repetition_due(const struct repetition *repetition, bool allowed)
{
	return repetition->left && allowed ? repetition->due_ms : INT64_MAX;
}

static int64_t owner_ask_due(const struct vip_owner *owner)
{
	if (owner->link.role != VIP_ROLE_CANDIDATE && owner->link.role != VIP_ROLE_FIRM)
		return INT64_MAX;
	if (owner->relieved && !owner->deciding && !owner->misses)
		return MAX(owner->ask_ms, owner->heard_ms + (int64_t)owner->crowd * SURVEY_GAP_MS);
	return owner->ask_ms;
}

/* One that has fallen silent is given up instead. */
static int64_t owner_doubt_due(const struct vip_owner *owner)
{
	return owner->link.verdict.rival == RIVAL_UNKNOWN && !owner->misses &&
			       owner->link.role != VIP_ROLE_HOST
		       ? owner->doubt_ms
		       : INT64_MAX;
}

int64_t vip_owner_due(const struct vip_owner *owner)
{
	int64_t repeat_ms = MIN(repetition_due(&owner->claims, owner->serving),
				repetition_due(&owner->notices, true));
	int64_t watch_ms = MIN(owner_ask_due(owner), owner_doubt_due(owner));

	return owner->greeting ? 0 : MIN(repeat_ms, watch_ms);
}

static int64_t owner_survey_ms(const struct vip_owner *owner)
{
	return MAX(SURVEY_MS, (int64_t)owner->crowd * SURVEY_GAP_MS);
}

/* Returns false if it has asked enough, and nobody has answered. */
static bool owner_ask(struct vip_owner *owner, int64_t now, struct arp_nd_message *message)
{
	struct vip_verdict *verdict = &owner->link.verdict;

	if (owner->misses >= (owner->deciding ? DECIDING_QUESTIONS : DOUBTING_QUESTIONS)) {
		/* Neighbours may have learnt the rival's address. */
		if (!verdict->answers || verdict->rival)
			owner_claim(owner, now);
		verdict->answers = true;
		owner_forget_rival(owner);
		owner->deciding = false;
		owner->settled = true;
		owner->ask_ms = now + owner_survey_ms(owner);
		return false;
	}
	if (!owner->deciding && owner->misses < UNICAST_QUESTIONS)
		memcpy(message->to, verdict->rival_mac, ETH_ALEN);
	if (owner->deciding || verdict->rival) {
		owner->misses++;
		owner->ask_ms = now + (owner->deciding ? DECIDING_GAP_MS : DOUBTING_GAP_MS);
	} else {
		owner->ask_ms = now + owner_survey_ms(owner);
		if (++owner->surveys % SURVEYS_PER_CLAIM == 0 && owner->serving)
			message->kind = ARP_ND_CLAIM;
	}
	return true;
}

static uint8_t owner_flags(const struct vip_owner *owner)
{
	if (!owner->link.verdict.answers)
		return 0;
	return GREETING_ANSWERS | (owner->link.cut_off ? GREETING_CUT_OFF : 0) |
	       (owner->link.role == VIP_ROLE_CANDIDATE ? 0 : GREETING_FIRM);
}

bool vip_owner_step(struct vip_owner *owner, int64_t now, struct arp_nd_message *message)
{
	*message = (struct arp_nd_message){ ARP_ND_GREETING, owner->link.ifindex,
					    owner->link.address, .flags = owner_flags(owner),
					    .source = owner->link.source };
	memcpy(message->from, owner->link.mac, ETH_ALEN);
	if (owner->greeting) {
		message->flags |= owner->greeting & GREETING_ASKS;
		memcpy(message->to, owner->greeted, ETH_ALEN);
		owner->greeting = 0;
		return true;
	}
	if (repetition_due(&owner->notices, true) <= now) {
		message->flags |= GREETING_NOTICE;
		owner->notices =
			(struct repetition){ owner->notices.left - 1, now + NOTICE_GAP_MS };
		return true;
	}
	if (repetition_due(&owner->claims, owner->serving) <= now) {
		message->kind = ARP_ND_CLAIM;
		owner->claims.due_ms = now + (CLAIM_GAP_MS << (CLAIMS - owner->claims.left--));
		return true;
	}
	if (owner_doubt_due(owner) <= now) {
		owner->link.verdict.rival = RIVAL_STRANGER;
		owner->settled = true;
		return false;
	}
	message->kind = ARP_ND_QUESTION;
	return owner_ask_due(owner) <= now && owner_ask(owner, now, message);
}
