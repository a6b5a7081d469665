# `make` builds the programs in build/ and installs nothing. `install`, `uninstall` and `deb` are
# in packaging/install.mk, and the test targets in tests/tests.mk.

VERSION := 0.1.0
BUILD ?= build

CLANG ?= clang
BPFTOOL ?= $(shell packaging/dependencies bpftool)
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2

# The programs that egressctl starts. A row names a directory of userspace/, whose main.c becomes
# egressctl-NAME after the directory's last part.
PROGRAM_DIRECTORIES := workers/dns
PROGRAM_DIRECTORIES += workers/export workers/relay
PROGRAM_DIRECTORIES += platform/docker platform/podman platform/kube platform/webhook
PROGRAM_DIRECTORIES += cli/watch

# Each program is linked with only those of these that it calls.
LIBRARIES := libbpf libelf zlib libmnl libevent_core libevent_extra libevent_openssl ldns jansson libidn2 libpsl \
	libseccomp libcap libmd libcurl yaml-0.1 libssl libcrypto libnghttp2 ncursesw sqlite3

# Debian ships llhttp as sources alone.
LLHTTP_SOURCES ?= /usr/share/llhttp
LLHTTP_HEADERS ?= /usr/share/include/llhttp
LLHTTP_FLAGS := -isystem $(LLHTTP_HEADERS) -DLLHTTP_STRICT_MODE=1

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wundef \
	-Wvla -Wwrite-strings $(if $(WERROR),-Werror)
HARDENING_CFLAGS := -fPIE -fstack-protector-strong -fstack-clash-protection
HARDENING_LDFLAGS := -pie -Wl,-z,relro,-z,now
PROJECT_CPPFLAGS = -D_GNU_SOURCE -DEGRESSCTL_VERSION='"$(VERSION)"' -Iinclude -Iuserspace \
	-DEGRESSCTL_SIBLINGS='$(patsubst $(BUILD)/%,"%"$(COMMA),$(SIBLINGS))' -DEGRESSCTL_STAMP='"$(STAMP)"' \
	-isystem $(BUILD)/gen $(LLHTTP_FLAGS) $(LIBRARY_CFLAGS)
# _GNU_SOURCE has all the features that ncurses asks for.
LIBRARY_CFLAGS := $(filter-out -D_DEFAULT_SOURCE -D_XOPEN_SOURCE=%,\
	$(shell $(PKG_CONFIG) --cflags $(LIBRARIES) 2>/dev/null))
LIBRARY_LIBS := $(shell $(PKG_CONFIG) --libs $(LIBRARIES) 2>/dev/null)
COMPILE = $(CC) -std=gnu11 $(WARNINGS) $(HARDENING_CFLAGS) $(PROJECT_CPPFLAGS) $(CPPFLAGS) $(CFLAGS)
LINK_LIBS = -Wl,--as-needed $(LIBRARY_LIBS) -pthread $(LDLIBS)

# The programs are the same for every architecture, so this machine's <asm/...> will do.
BPF_CFLAGS := -std=gnu11 -target bpf -mcpu=v3 -O2 -g -Wall -Wextra -Wno-unused-parameter \
	$(if $(WERROR),-Werror) -Iinclude -idirafter /usr/include/$(shell cc -print-multiarch 2>/dev/null)

SOURCES := $(filter-out userspace/platform/cni/% userspace/platform/wait/%,$(sort $(shell find userspace -name '*.c')))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
BPF_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard bpf/*.bpf.c))
SIBLINGS := $(addprefix $(BUILD)/egressctl-,$(notdir $(PROGRAM_DIRECTORIES)))
PROGRAMS := $(BUILD)/egressctl $(SIBLINGS)
ARCHIVE := $(BUILD)/libegressctl.a
COMMA := ,
SKELETON := $(BUILD)/gen/egress.skel.h

.PHONY: all clean
.DELETE_ON_ERROR:

all: $(PROGRAMS)

$(BUILD)/egressctl: $(BUILD)/userspace/cli/main.o
$(foreach directory,$(PROGRAM_DIRECTORIES),\
	$(eval $(BUILD)/egressctl-$(notdir $(directory)): $(BUILD)/userspace/$(directory)/main.o))

$(PROGRAMS): $(BUILD)/userspace/base/stamp.o $(ARCHIVE)
	$(CC) $(CFLAGS) $(HARDENING_LDFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(ARCHIVE) $(LINK_LIBS)

# Everything but main(). A program takes only what it calls. Thin, since file names repeat.
$(ARCHIVE): $(filter-out %/main.o,$(OBJECTS)) $(patsubst %,$(BUILD)/llhttp/%.o,api http llhttp)
	rm -f $@
	$(AR) rcsT $@ $^

$(BUILD)/.dependencies: packaging/build.packages
	@CC='$(CC)' CLANG='$(CLANG)' BPFTOOL='$(BPFTOOL)' PKG_CONFIG='$(PKG_CONFIG)' \
		packaging/dependencies check $<
	@mkdir -p $(@D) && touch $@

$(BUILD)/%.o: %.c | $(BUILD)/.dependencies
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c -o $@ $<

$(BUILD)/llhttp/%.o: | $(BUILD)/.dependencies
	@mkdir -p $(@D)
	$(CC) $(HARDENING_CFLAGS) $(LLHTTP_FLAGS) $(CPPFLAGS) $(CFLAGS) -c -o $@ $(LLHTTP_SOURCES)/$*.c

$(BUILD)/bpf/%.bpf.o: bpf/%.bpf.c | $(BUILD)/.dependencies
	@mkdir -p $(@D)
	$(CLANG) $(BPF_CFLAGS) -MMD -MP -c -o $@ $<

# The object is a prerequisite for the sake of its headers.
$(BUILD)/bpf/%.bpf.s: bpf/%.bpf.c $(BUILD)/bpf/%.bpf.o
	$(CLANG) $(BPF_CFLAGS) -S -o $@ $<

# Frames differ with the compiler, so the margin binds only the one that CI uses, and WERROR builds.
STACK_MARGIN = $(if $(WERROR)$(filter 14.%,$(shell $(CLANG) -dumpversion)),96,0)

$(BUILD)/bpf/egress.o: $(BPF_OBJECTS) $(BPF_OBJECTS:.o=.s) bpf/check-stack
	bpf/check-stack $(STACK_MARGIN) $(BPF_OBJECTS:.o=.s)
	$(BPFTOOL) gen object $@ $(BPF_OBJECTS)

$(SKELETON): $(BUILD)/bpf/egress.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen skeleton $< name egress_bpf >$@

# See base/stamp.h.
STAMP_INPUTS := Makefile $(sort $(wildcard include/*.h userspace/api/*.h userspace/base/*.h))
$(BUILD)/userspace/base/stamp.o: STAMP = $(VERSION) $(shell cat $(STAMP_INPUTS) | sha256sum | cut -c -32)
$(BUILD)/userspace/base/stamp.o: $(STAMP_INPUTS)
$(BUILD)/userspace/base/program.o: Makefile

$(BUILD)/userspace/datapath/load.o: $(SKELETON)

$(BUILD)/gen/openapi.inc: userspace/api/openapi.json
	@mkdir -p $(@D)
	od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' >$@

$(BUILD)/userspace/daemon/api/routes.o: $(BUILD)/gen/openapi.inc

clean:
	rm -rf $(BUILD)

include packaging/cni.mk
include packaging/kubectl.mk
include packaging/launcher.mk
include packaging/install.mk
-include policies/presets.mk
-include tests/tests.mk
-include $(OBJECTS:.o=.d) $(BPF_OBJECTS:.o=.d)
