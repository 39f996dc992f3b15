# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
VERSION := 0.2.0
BUILD ?= build
PREFIX ?= /usr/local
SBINDIR ?= $(PREFIX)/sbin
UNITDIR ?= $(PREFIX)/lib/systemd/system
ZSHDIR ?= $(PREFIX)/share/zsh/site-functions
FUZZ_SECONDS ?= 3

CLANG ?= clang
# Ubuntu's bpftool is a wrapper that fails unless the running kernel's tools are installed.
BPFTOOL ?= $(lastword bpftool $(wildcard /usr/sbin/bpftool /usr/lib/linux-tools/*/bpftool))
PKG_CONFIG ?= pkg-config

LIBRARIES := libbpf libxdp libmnl libsodium jansson yaml-0.1 libevent libcurl libpcap \
	libsystemd ncursesw
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wmissing-prototypes -Wformat=2 -Wvla

CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
LDFLAGS ?= -Wl,-z,relro,-z,now
USER_FLAGS := -std=gnu11 -pthread -D_GNU_SOURCE -DHALBACH_VERSION='"$(VERSION)"' $(WARNINGS) \
	-Iinclude -Iuser -isystem $(BUILD)/skeletons \
	$(filter -I%,$(shell $(PKG_CONFIG) --cflags $(LIBRARIES)))
USER_LIBS := -pthread -Wl,--as-needed $(shell $(PKG_CONFIG) --libs $(LIBRARIES)) -lm
# v3 has compare-and-swap; Linux 6.1 does not load v4.
BPF_FLAGS := -target bpf -mcpu=v3 -std=gnu11 -O2 -g -fno-strict-aliasing -Wall -Wextra -Werror \
	-Iinclude -Ibpf -idirafter /usr/include/$(shell $(CC) -print-multiarch)
# The verifier allows 512 bytes. The margin is for compilers that have not been tried.
BPF_STACK_MAX := 448
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all

objects = $(patsubst %.c,$(BUILD)/$(1)/%.o,$(2))

DAEMON_SOURCES := $(wildcard user/daemon/*.c)
CLI_SOURCES := $(wildcard user/cli/*.c user/cli/*/*.c)
SHARED_SOURCES := $(filter-out $(DAEMON_SOURCES) $(CLI_SOURCES),$(wildcard user/*/*.c user/*/*/*.c))
BPF_SOURCES := $(wildcard bpf/*/*.bpf.c)
SKELETONS := $(patsubst %.bpf.c,$(BUILD)/skeletons/%.skel.h,$(notdir $(BPF_SOURCES)))
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/test_*.c))

MANUALS := $(patsubst docs/man/%.scd,$(BUILD)/man/%,$(wildcard docs/man/*.scd))
FUZZERS := $(patsubst tests/fuzz/%.c,$(BUILD)/fuzz/%,$(wildcard tests/fuzz/*.c))
FUZZED_SOURCES := $(wildcard user/config/*.c user/state/*.c user/util/*.c) \
	$(addprefix user/,api/routes.c health/matcher.c health/dns_ping.c) \
	$(wildcard user/sync/*.c user/dataplane/sync/*.c) user/dataplane/nat/sessions.c \
	$(addprefix user/dataplane/policies/,affinities.c rates.c)

.PHONY: all install uninstall deb fuzz unit bench bench-programs skeletons clean print-user-flags print-bpf-flags
.SECONDARY:
.DELETE_ON_ERROR:

all: $(BUILD)/halbachd $(BUILD)/halbach $(BUILD)/halbach.bpf.o

$(BUILD)/halbachd: $(call objects,plain,$(DAEMON_SOURCES)) $(BUILD)/plain/libhalbach.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(USER_LIBS)

$(BUILD)/halbach: $(call objects,plain,$(CLI_SOURCES)) $(BUILD)/plain/libhalbach.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(USER_LIBS)

$(BUILD)/plain/libhalbach.a: $(call objects,plain,$(SHARED_SOURCES))
$(BUILD)/sanitized/libhalbach.a: $(call objects,sanitized,$(SHARED_SOURCES))
$(BUILD)/%/libhalbach.a:
	$(RM) $@
	$(AR) rcs $@ $^

$(BUILD)/plain/%.o: %.c Makefile | $(SKELETONS)
	@mkdir -p $(@D)
	$(CC) $(USER_FLAGS) $(CPPFLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

$(BUILD)/sanitized/%.o: %.c Makefile | $(SKELETONS)
	@mkdir -p $(@D)
	$(CC) $(USER_FLAGS) $(SANITIZE) -MD -MP -c -o $@ $<

vpath %.bpf.c $(dir $(BPF_SOURCES))
$(BUILD)/%.bpf.o: %.bpf.c Makefile
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -MMD -MP -c -o $@ $<
	scripts/stack_depth.py --limit $(BPF_STACK_MAX) $@

skeletons: $(SKELETONS)

$(BUILD)/skeletons/%.skel.h: $(BUILD)/%.bpf.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen skeleton $< name $*_bpf > $@

$(BUILD)/man/%: docs/man/%.scd
	@mkdir -p $(@D)
	scdoc <$< >$@

share = $(DESTDIR)$(PREFIX)/share
install: all $(MANUALS)
	install -D -t $(DESTDIR)$(SBINDIR) $(BUILD)/halbachd $(BUILD)/halbach
	install -Dm 644 -t $(DESTDIR)$(PREFIX)/lib/halbach $(BUILD)/halbach.bpf.o
	sed 's|@SBINDIR@|$(SBINDIR)|' scripts/package/halbachd.service | \
		install -Dm 644 /dev/stdin $(DESTDIR)$(UNITDIR)/halbachd.service
	install -Dm 644 scripts/package/sysusers.conf $(DESTDIR)$(PREFIX)/lib/sysusers.d/halbach.conf
	install -Dm 644 scripts/package/completion.bash $(share)/bash-completion/completions/halbach
	install -Dm 644 scripts/package/completion.zsh $(DESTDIR)$(ZSHDIR)/_halbach
	install -Dm 644 -t $(share)/man/man8 $(filter %.8,$(MANUALS))
	install -Dm 644 -t $(share)/man/man5 $(filter %.5,$(MANUALS))
	install -Dm 644 -t $(share)/doc/halbach CHANGELOG.md docs/*.md docs/*.svg
	install -Dm 644 -t $(share)/doc/halbach/examples docs/examples/*

uninstall:
	$(RM) -r $(DESTDIR)$(SBINDIR)/halbachd $(DESTDIR)$(SBINDIR)/halbach \
		$(DESTDIR)$(PREFIX)/lib/halbach $(DESTDIR)$(UNITDIR)/halbachd.service \
		$(DESTDIR)$(PREFIX)/lib/sysusers.d/halbach.conf $(DESTDIR)$(ZSHDIR)/_halbach \
		$(share)/bash-completion/completions/halbach $(share)/doc/halbach \
		$(share)/man/man8/halbach.8 $(share)/man/man8/halbachd.8 $(share)/man/man5/halbach.yaml.5

deb: all $(MANUALS)
	$(RM) -r $(BUILD)/deb $(BUILD)/halbach_*.deb
	$(MAKE) install DESTDIR=$(BUILD)/deb PREFIX=/usr ZSHDIR=/usr/share/zsh/vendor-completions
	scripts/package/deb $(BUILD)/deb $(VERSION) $(BUILD)

$(BUILD)/fuzzed/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(CLANG) $(USER_FLAGS) $(SANITIZE) -fsanitize=fuzzer-no-link -MD -MP -c -o $@ $<

$(BUILD)/fuzz/%: $(BUILD)/fuzzed/tests/fuzz/%.o $(call objects,fuzzed,$(FUZZED_SOURCES)) \
		$(call objects,plain,$(filter-out %/main.c,$(DAEMON_SOURCES))) $(BUILD)/plain/libhalbach.a
	@mkdir -p $(@D)
	$(CLANG) $(SANITIZE) -fsanitize=fuzzer -o $@ $^ $(USER_LIBS)

fuzz: $(FUZZERS)
	@tests/fuzz/run $(BUILD) $(FUZZ_SECONDS)

$(BUILD)/unit/%: $(BUILD)/sanitized/tests/unit/%.o $(BUILD)/sanitized/libhalbach.a
	@mkdir -p $(@D)
	$(CC) $(SANITIZE) -o $@ $^ $(USER_LIBS) -lcmocka

unit: $(UNIT_TESTS)
	@set -e; for test in $^; do $$test; done

$(BUILD)/bench/%.bpf.o: tests/bench/%.bpf.c bpf/lib/packet.h Makefile
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -c -o $@ $<

$(BUILD)/bench/builders.so: tests/bench/builders.c $(wildcard user/table/* user/util/*) Makefile
	@mkdir -p $(@D)
	$(CC) $(USER_FLAGS) $(CFLAGS) -shared -fPIC -fno-semantic-interposition -o $@ \
		$(filter %.c,$^) $(USER_LIBS)

bench-programs: all $(BUILD)/bench/feeder.bpf.o $(BUILD)/bench/builders.so

bench: bench-programs
	@HALBACH_BUILD=$(BUILD) PYTHONPATH=scripts:tests /usr/bin/python3 -m bench $(ARGS)

# For the linters. The analyser assumes that nothing in a system header frees what it is given.
print-user-flags:
	@: $(info $(USER_FLAGS) --no-system-header-prefix=bpf/)
print-bpf-flags:
	@: $(info $(BPF_FLAGS))

clean:
	$(RM) -r $(BUILD)

-include $(wildcard $(BUILD)/*.d $(BUILD)/*/user/*/*.d $(BUILD)/*/user/*/*/*.d \
	$(BUILD)/*/tests/*/*.d)
