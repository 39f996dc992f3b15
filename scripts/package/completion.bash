# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash
_halbach() {
	local cur words cword
	# An IPv6 address is one word.
	_get_comp_words_by_ref -n : cur words cword
	mapfile -t COMPREPLY < <("$1" --complete "${words[@]:1:cword}" 2>/dev/null)
	__ltrim_colon_completions "$cur"
}
complete -o default -F _halbach halbach
