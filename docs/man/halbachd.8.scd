halbachd(8)

# NAME

halbachd - layer-4 load balancer in XDP

# SYNOPSIS

*halbachd* [*--config* _FILE_] [*--interface* _DEV_]... [*--socket* _PATH_] [*--socket-group* _NAME_] [*--state-dir* _DIR_]

# DESCRIPTION

*halbachd* attaches a BPF program to the interfaces, checks the backends, and keeps the program's tables
up to date. It stays in the foreground and logs to standard error. When it stops, however that happens,
the program goes on forwarding, and the next daemon takes it over with no packet lost. *halbach detach*
stops the forwarding.

What runs is the file, *halbach.yaml*(5), plus what has been changed with *halbach*(8).

# OPTIONS

*--config* _FILE_
	By default _/etc/halbach/halbach.yaml_, if it exists.

*--interface* _DEV_
	In place of the file's interfaces. It may be repeated.

*--socket* _PATH_
	The control socket. By default *$HALBACH_SOCKET*, or _/run/halbach/control.sock_.

*--socket-group* _NAME_
	The group that may use the socket, besides root. By default *halbach*, if it exists.

*--state-dir* _DIR_
	Where changes, events and the last good file are kept. By default _/var/lib/halbach_.

*--help*, *--version*

# SIGNALS

*SIGHUP* reloads the file. *SIGTERM* and *SIGINT* end the daemon, once a change that is under way has been answered.

# ENVIRONMENT

With *HALBACH_DEBUG* set, it prints the messages of libbpf, libxdp and the verifier.

# EXIT STATUS

0 after a signal, 1 if it could not start, 2 for misuse.

# SEE ALSO

*halbach*(8), *halbach.yaml*(5), and the manual in _share/doc/halbach_.
