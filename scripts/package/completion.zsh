#compdef halbach
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
local -a offered
offered=(${(f)"$($words[1] --complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
if (($#offered)); then
	compadd -a offered
else
	_files
fi
