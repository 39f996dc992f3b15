/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Makes text from outside safe to show. */
#pragma once

/* Takes the character set from C.UTF-8, whatever the user's locale. Call it first. */
void text_init(void);
/* Replaces control characters and broken UTF-8, so that the text is safe in a log line or JSON. */
void text_make_printable(char *text);
