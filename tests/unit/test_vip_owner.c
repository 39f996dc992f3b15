// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Balancers that share an on-link VIP, on a simulated link with a router. */
#include "reconcile/vip/vip_owner.h"
#include "unit.h"

#define HOSTS 3
#define STEP_MS 10
/* From a verdict until the program does as it says. */
#define PASS_MS 50

struct host {
	struct vip_owner owner;
	enum vip_role role;
	bool powered;
	bool cut_off;
	bool kernel_answers;
	bool answers; /* its program does */
	int64_t pass_ms;
};

struct lan {
	struct host hosts[HOSTS];
	int64_t now;
	uint64_t seed;
	uint32_t loss; /* in percent */
	bool has_stranger;
	int learnt; /* the host that the router sends to, or -1 */
	uint32_t claims;
};

static const uint8_t stranger[ETH_ALEN] = { 0, 0, 0, 0, 0, 1 };

static bool lan_loses(struct lan *lan)
{
	return random_below(&lan->seed, 100) < lan->loss;
}

static void host_pass(struct lan *lan, int index)
{
	struct host *host = &lan->hosts[index];
	struct vip_link link = { address_number(0),
				 2,
				 { 2, 0, 0, 0, 0, index },
				 .role = host->role,
				 .cut_off = host->cut_off };

	if (link.role)
		vip_owner_set(&host->owner, &link, false, lan->now);
	link.verdict = host->owner.link.verdict;
	host->answers = vip_link_is_answered(&link);
	vip_owner_publish(&host->owner, &link, lan->now);
	host->pass_ms = 0;
}

static void host_set(struct lan *lan, int index, bool powered, enum vip_role role)
{
	struct host *host = &lan->hosts[index];

	if (!powered)
		*host = (struct host){ .powered = false };
	host->powered = powered;
	host->role = role;
	if (powered)
		host_pass(lan, index);
}

static void host_hear_answer(struct lan *lan, int index, const uint8_t *mac)
{
	struct arp_nd_message answer = { .kind = ARP_ND_CLAIM };

	memcpy(answer.from, mac, ETH_ALEN);
	if (!lan_loses(lan))
		vip_owner_hear(&lan->hosts[index].owner, &answer, lan->now);
}

static bool message_reaches(const struct arp_nd_message *message, const uint8_t *mac)
{
	return !memcmp(message->to, "\0\0\0\0\0", ETH_ALEN) || !memcmp(message->to, mac, ETH_ALEN);
}

static void lan_carry(struct lan *lan, int sender, const struct arp_nd_message *message)
{
	lan->claims += message->kind == ARP_ND_CLAIM;
	if (message->kind == ARP_ND_CLAIM && !lan_loses(lan))
		lan->learnt = sender;
	if (message->kind == ARP_ND_QUESTION && lan->has_stranger &&
	    message_reaches(message, stranger))
		host_hear_answer(lan, sender, stranger);
	for (int i = 0; i < HOSTS; i++) {
		struct host *host = &lan->hosts[i];

		if (i == sender || !host->powered ||
		    !message_reaches(message, host->owner.link.mac) || lan_loses(lan))
			continue;
		if (message->kind != ARP_ND_QUESTION)
			vip_owner_hear(&host->owner, message, lan->now);
		else if (host->answers || host->kernel_answers)
			host_hear_answer(lan, sender, host->owner.link.mac);
	}
}

static void host_step(struct lan *lan, int index)
{
	struct host *host = &lan->hosts[index];
	struct arp_nd_message message;

	while (vip_owner_due(&host->owner) <= lan->now)
		if (vip_owner_step(&host->owner, lan->now, &message))
			lan_carry(lan, index, &message);
	if (host->answers != host->owner.link.verdict.answers && !host->pass_ms)
		host->pass_ms = lan->now + PASS_MS;
	if (host->pass_ms && host->pass_ms <= lan->now)
		host_pass(lan, index);
}

static void lan_run(struct lan *lan, int64_t ms)
{
	for (int64_t end = lan->now + ms; lan->now < end; lan->now += STEP_MS)
		for (int i = 0; i < HOSTS; i++)
			if (lan->hosts[i].powered)
				host_step(lan, i);
}

/* Exactly one answers, the router sends to it, and none takes a fellow for a stranger. */
static int sole_owner(const struct lan *lan)
{
	for (int i = 0; i < HOSTS; i++) {
		assert_int_equal(lan->hosts[i].answers, i == lan->learnt);
		assert_int_not_equal(lan->hosts[i].owner.link.verdict.rival, RIVAL_STRANGER);
	}
	assert_true(lan->learnt >= 0);
	return lan->learnt;
}

static struct lan lan_of(int hosts, uint64_t seed)
{
	struct lan lan = { .now = 1000000, .seed = seed, .learnt = -1 };

	for (int i = 0; i < hosts; i++) {
		host_set(&lan, i, true, VIP_ROLE_CANDIDATE);
		lan_run(&lan, random_below(&lan.seed, 300));
	}
	lan_run(&lan, 1000 + random_below(&lan.seed, 5000));
	return lan;
}

TEST(another_serves_within_a_second_of_a_withdrawal_and_five_of_a_power_cut)
{
	for (uint64_t seed = 0; seed < 200; seed++) {
		struct lan lan = lan_of(2 + (int)(seed / 2 % 2), seed);
		int owner = sole_owner(&lan);
		bool withdrawn = seed % 2;

		host_set(&lan, owner, withdrawn, VIP_ROLE_NONE);
		lan_run(&lan, withdrawn ? 1000 : 5000);
		assert_int_not_equal(sole_owner(&lan), owner);
	}
}

TEST(a_newcomer_with_a_lower_address_takes_nothing)
{
	struct lan lan = lan_of(1, 1);

	host_set(&lan, 0, false, VIP_ROLE_NONE);
	host_set(&lan, 2, true, VIP_ROLE_CANDIDATE);
	lan_run(&lan, 20000);
	lan.claims = 0;
	host_set(&lan, 0, true, VIP_ROLE_CANDIDATE);
	for (int i = 0; i < 6000; i++) {
		lan_run(&lan, STEP_MS);
		assert_int_equal(sole_owner(&lan), 2);
	}
	assert_int_equal(lan.claims, 2);
}

TEST(an_owner_that_is_cut_off_hands_over_and_does_not_take_back)
{
	for (uint64_t seed = 0; seed < 50; seed++) {
		struct lan lan = lan_of(2, seed);
		int owner = sole_owner(&lan);

		for (int cut_off = 1; cut_off >= 0; cut_off--) {
			lan.hosts[owner].cut_off = cut_off;
			host_pass(&lan, owner);
			lan_run(&lan, 1000);
			assert_int_equal(sole_owner(&lan), !owner);
		}
	}
}

TEST(after_any_events_on_a_lossy_link_they_agree_again)
{
	for (uint64_t seed = 0; seed < 300; seed++) {
		struct lan lan = lan_of(HOSTS, seed);

		for (int event = 0; event < 10; event++) {
			lan.loss = random_below(&lan.seed, 101);
			lan.hosts[event % HOSTS].cut_off = !random_below(&lan.seed, 4);
			host_set(&lan, (int)random_below(&lan.seed, HOSTS),
				 random_below(&lan.seed, 4),
				 random_below(&lan.seed, 2) ? VIP_ROLE_CANDIDATE : VIP_ROLE_NONE);
			lan_run(&lan, random_below(&lan.seed, 4000));
		}
		lan.loss = 0;
		host_set(&lan, (int)(seed % HOSTS), true, VIP_ROLE_CANDIDATE);
		lan_run(&lan, 70000);
		sole_owner(&lan);
	}
}

TEST(a_stranger_that_comes_later_is_defended_against_once_in_ten_seconds)
{
	struct lan lan = lan_of(1, 1);

	lan_run(&lan, 20000);
	lan.claims = 0;
	lan.has_stranger = true;
	host_hear_answer(&lan, 0, stranger);
	lan_run(&lan, 35000);
	assert_true(lan.hosts[0].answers);
	assert_int_equal(lan.hosts[0].owner.link.verdict.rival, RIVAL_STRANGER);
	assert_int_equal(lan.claims, 4);
	lan.has_stranger = false;
	lan.learnt = -1;
	lan_run(&lan, 5000);
	assert_int_equal(sole_owner(&lan), 0);
}

TEST(a_fellow_whose_kernel_goes_on_answering_is_a_stranger)
{
	struct lan lan = lan_of(2, 1);
	int owner = sole_owner(&lan);

	lan.hosts[owner].kernel_answers = true;
	host_set(&lan, owner, true, VIP_ROLE_NONE);
	lan_run(&lan, 4000);
	assert_int_equal(lan.hosts[!owner].owner.link.verdict.rival, RIVAL_STRANGER);
}

TEST(a_forged_notice_takes_nothing)
{
	struct lan lan = lan_of(2, 1);
	int owner = sole_owner(&lan);
	struct arp_nd_message notice = { ARP_ND_GREETING, .flags = GREETING_NOTICE };

	memcpy(notice.from, lan.hosts[owner].owner.link.mac, ETH_ALEN);
	vip_owner_hear(&lan.hosts[!owner].owner, &notice, lan.now);
	for (int i = 0; i < 100; i++) {
		lan_run(&lan, STEP_MS);
		assert_int_equal(sole_owner(&lan), owner);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			another_serves_within_a_second_of_a_withdrawal_and_five_of_a_power_cut),
		cmocka_unit_test(a_newcomer_with_a_lower_address_takes_nothing),
		cmocka_unit_test(an_owner_that_is_cut_off_hands_over_and_does_not_take_back),
		cmocka_unit_test(after_any_events_on_a_lossy_link_they_agree_again),
		cmocka_unit_test(
			a_stranger_that_comes_later_is_defended_against_once_in_ten_seconds),
		cmocka_unit_test(a_fellow_whose_kernel_goes_on_answering_is_a_stranger),
		cmocka_unit_test(a_forged_notice_takes_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
