/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a service's policies make of a flow, for `halbach which`. */
#pragma once

#include "dataplane/inspect.h"
#include "dataplane/policies/inspect.h"
#include "state/model.h"

struct policy_case {
	const struct model *model;
	const struct service *service;
	const struct policy_question *question;
	const struct policy_answer *answer;
	bool tcp;
};

struct ruling {
	const char
		*reason; /* a drop's name, or the policy that has chosen; null if none has a say */
	struct hb_backend_key backend; /* with family 0 for a drop */
	json_t *lines; /* the caller frees them */
};

/* `choice` is what would hold without them. */
struct ruling policies_rule(const struct policy_case *facts, const struct flow_choice *choice);
