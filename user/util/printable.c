// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "util/printable.h"

#include <locale.h>
#include <string.h>
#include <sys/types.h>
#include <wchar.h>
#include <wctype.h>

void text_init(void)
{
	setlocale(LC_CTYPE, "C.UTF-8");
}

void text_make_printable(char *text)
{
	for (char *end = text + strlen(text); text < end;) {
		mbstate_t state = { 0 };
		wchar_t character;
		ssize_t length = (ssize_t)mbrtowc(&character, text, end - text, &state);

		if (length > 0 && !iswcntrl(character) && character <= 0x10ffff)
			text += length;
		else
			*text++ = '?';
	}
}
