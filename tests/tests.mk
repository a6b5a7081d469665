# Test targets, included by the Makefile. tests/README.md describes them.

C_TEST_SOURCES := $(wildcard tests/kernel/*_test.c tests/unit/*_test.c)
C_TESTS := $(C_TEST_SOURCES:%.c=$(BUILD)/%)
CLIENTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/clients/*.c))

# Faults, races and expiry. With them, `make test` would take over five minutes.
SLOW_TESTS := $(patsubst %,tests/e2e/%.bats,survival leftovers hostile frozen soak workloads \
	supervisor dns_bursts revocation reuse learned run_terminal dns_denials dns_upstreams \
	approvals members_review watch watch_members \
	events_files limits traffic members_run members_api harness selection errors members_trail report)

TESTS ?= $(filter-out $(SLOW_TESTS),$(wildcard tests/e2e/*.bats tests/cli/*.bats)) $(C_TEST_SOURCES)
RUN_TESTS = BUILD=$(BUILD) tests/run $(if $(FILTER),-f '$(FILTER)')
# The clusters come first: they take longest, and in CI the linters can use their waits.
CLUSTER_TESTS := $(patsubst %,tests/integration/%.bats,kube kube_admission kube_fleet)
INTEGRATION_TESTS := $(CLUSTER_TESTS) $(filter-out $(CLUSTER_TESTS),$(wildcard tests/integration/*.bats))
RELEASES = $(shell grep '^[[:alnum:]]' tests/integration/upgrade/releases)

.PHONY: manifests test test-slow test-integration test-sanitize test-programs demo picture

# $(call prepare,LISTS,GOALS) installs packages, then builds in a second make, which sees them.
# After `sudo make`, the build directory still belongs to the owner of the checkout.
define prepare
@packaging/dependencies install packaging/build.packages $(1:%=tests/packages/%.packages)
+@$(MAKE) --silent $(if $(filter -j%,$(MAKEFLAGS)),,--jobs=$(shell nproc)) $(2); status=$$?; \
	[ -z "$$SUDO_UID" ] || chown -R --reference=. $(BUILD); exit $$status
endef

$(BUILD)/tests/unit/hello_test: TEST_LIBS := -lssl -lcrypto

# The daemon's code looks for its worker beside the running program.
$(BUILD)/tests/unit/dns_lookups_test: | $(BUILD)/tests/unit/egressctl-dns
$(BUILD)/tests/unit/egressctl-dns: $(BUILD)/egressctl-dns
	@mkdir -p $(@D)
	ln -sf ../../egressctl-dns $@

$(C_TESTS): $(BUILD)/%: %.c $(ARCHIVE)
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP $(LDFLAGS) -o $@ $< $(ARCHIVE) -lcmocka $(TEST_LIBS) $(LINK_LIBS)

# Clients play the workload, so they take neither the project's code nor its sanitizers.
CLIENT_FLAGS = -std=gnu11 -O2 $(WARNINGS) -D_GNU_SOURCE -Iuserspace -MMD -MP

$(BUILD)/tests/clients/%_musl: tests/clients/%_musl.c
	@mkdir -p $(@D)
	musl-gcc $(CLIENT_FLAGS) -static -o $@ $<

$(BUILD)/tests/clients/%: tests/clients/%.c
	@mkdir -p $(@D)
	$(CC) $(CLIENT_FLAGS) -o $@ $< -Wl,--as-needed -luring -lssl -lcrypto -pthread

test-programs: all $(CLIENTS) $(patsubst %.c,$(BUILD)/%,$(filter %.c,$(TESTS)))

test:
	$(call prepare,lab test,test-programs)
	@JOBS=$(or $(JOBS),3) $(RUN_TESTS) $(TESTS)

test-slow:
	@$(MAKE) --no-print-directory test TESTS='$(SLOW_TESTS)'

test-integration:
	$(call prepare,lab test agents docker integration kube package sinks vm,all $(CLIENTS) $(MANUALS))
	@tests/integration/action/programs >/dev/null
	@tests/integration/agents/programs >/dev/null
	@tests/integration/bodies/programs >/dev/null
	@tests/integration/compose/programs >/dev/null
	@tests/integration/kube/programs >/dev/null
	@tests/integration/signing/programs >/dev/null
	@tests/integration/sinks/programs >/dev/null
	@tests/integration/squid-openssl >/dev/null
	@tests/integration/trust/programs >/dev/null
	@BUILD=$(BUILD) tests/vm/kernel 6.1 >/dev/null
	@for release in $(RELEASES); do BUILD=$(BUILD) tests/integration/upgrade/build $$release >/dev/null || exit; done
	@for release in $(filter-out $(lastword $(RELEASES)),$(RELEASES)); do \
		LAB_RELEASE=$$release $(RUN_TESTS) tests/integration/upgrade.bats || exit; \
	done
	@$(RUN_TESTS) $(INTEGRATION_TESTS)

# These test what no sanitizer sees: the kernel's programs, other clients, and the project's files.
UNSANITIZED_TESTS := $(patsubst %,tests/e2e/%.bats,frames wire revocation reuse tcp udp local \
	protocols nat host_addresses inbound inbound_rules tcp_attach tcp_rules ipv6 descendants \
	wire_clients wire_first_bytes clients lab demo) \
	$(patsubst %,tests/cli/%.bats,docs manuals layers dependencies)
SANITIZED_TESTS := $(if $(filter file,$(origin TESTS)),\
	$(filter-out $(UNSANITIZED_TESTS),$(SLOW_TESTS) $(TESTS)),$(TESTS))

test-sanitize:
	@$(MAKE) --no-print-directory test BUILD=$(BUILD)/sanitize \
		TESTS='$(SANITIZED_TESTS)' \
		CFLAGS='-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all'

demo:
	$(call prepare,lab,all)
	@BUILD=$(BUILD) tests/lab/enter tests/lab/demo

picture:
	$(call prepare,lab test,all)
	@BUILD=$(BUILD) tests/lab/enter tests/lab/picture >$(BUILD)/watch.svg
	cp $(BUILD)/watch.svg docs/watch.svg

# Renders the files that kustomize installs, with the Helm that the tests check them with.
manifests:
	programs=$$(tests/integration/kube/programs) && PATH=$$programs:$$PATH \
		packaging/kubernetes/render packaging/kubernetes

include tests/bench/bench.mk
include tests/cross/cross.mk
include tests/fuzz/fuzz.mk
include tests/lint.mk
include tests/soak.mk
include tests/vm/vm.mk

-include $(C_TESTS:=.d) $(CLIENTS:=.d)
