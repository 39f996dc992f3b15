// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdio.h>
#include <string.h>

#include "cli/arguments.h"
#include "cli/completion.h"
#include "dataplane/bpf_util.h"
#include "util/paths.h"
#include "util/text.h"

static enum exit_status run(char **words, struct invocation *call)
{
	const struct command *command;
	enum parsed parsed;

	call->socket = default_socket();
	if (*words && !strcmp(*words, "--complete")) {
		completion_print(words + 1, call);
		return EXIT_DONE;
	}
	parsed = arguments_parse(words, &command, call);
	if (parsed != PARSED_COMMAND)
		return parsed == PARSED_HELP ? EXIT_DONE : EXIT_MISUSE;
	call->socket = flag_text(call, "socket") ?: call->socket;
	call->json = flag_given(call, "json");
	return command->run(call);
}

int main(UNUSED int argc, char **argv)
{
	struct invocation call = { .flags = json_object() };
	enum exit_status status;

	text_init();
	bpf_util_init();
	status = run(argv + 1, &call);
	if ((fflush(stdout) || ferror(stdout)) && status == EXIT_DONE) {
		error_format(&call.err, "cannot write the output: %m");
		status = EXIT_FAILED;
	}
	if (status != EXIT_DONE && *call.err.text)
		fprintf(stderr, "halbach: %s\n", call.err.text);
	json_decref(call.flags);
	free(call.operands.items);
	return status;
}
