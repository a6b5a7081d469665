# `make lint`. Each check is a target, and so is each file for clang-tidy: `make tidy/FILE`.

LINT_ROOTS = $(wildcard .ci bpf include packaging policies tests userspace)
LINT_C = $(shell find $(LINT_ROOTS) -name '*.[ch]')
LINT_SHELL = $(sort $(shell find $(LINT_ROOTS) -name '*.bats' -o -name '*.bash' -o -name '*.sh') \
	$(shell grep -rlE '^\#!/bin/(ba)?sh' $(LINT_ROOTS) --exclude='*.*'))
LINT_PYTHON = tests/bench/compare tests/bench/events tests/bench/fleet tests/e2e/tls_peers.py tests/lab/bin/owners-fuse tests/lab/check_events.py tests/lab/farside tests/layers tests/integration/sinks tests/integration/http2 \
	tests/bench/watch tests/integration/kube/meddler tests/cli/kubectl/kubectl tests/lab/screen-to-svg tests/e2e/relay_http1.py $(sort $(shell find packaging -name '*.py') \
	$(shell grep -rlE '^\#!.*python' packaging))
# The Compose example needs the MCP SDK, and its test runs it.
LINT_JAVASCRIPT = $(filter-out packaging/examples/compose/%,\
	$(shell find packaging -name '*.js' -o -name '*.[cm]js'))

# The analyzer gets 50,000 steps for each function. Its default of 225,000 takes twice as long.
TIDY = clang-tidy --quiet $(addprefix --extra-arg=,-fno-caret-diagnostics \
	-Xclang -analyzer-config -Xclang max-nodes=50000)

.PHONY: lint lint-all lint-build lint-format lint-javascript lint-layers lint-python lint-shell lint-tidy

lint:
	$(call prepare,lab test lint,--keep-going --output-sync lint-all)

lint-all: lint-build lint-format lint-javascript lint-layers lint-python lint-shell lint-tidy

# Objects that exist are not compiled again, so only a first build can stand in for this one.
ifdef WERROR
lint-build: test-programs
else
lint-build:
	$(MAKE) WERROR=1 BUILD=$(BUILD)/werror test-programs
endif

lint-format:
	clang-format --dry-run --Werror $(LINT_C)

lint-layers: $(OBJECTS) $(addprefix $(BUILD)/userspace/platform/,cni/plugin.o wait/main.o)
	tests/layers userspace $(BUILD)/userspace tests

lint-python:
	black --quiet --check --diff --line-length=100 $(LINT_PYTHON) $(shell find tests -name '*.py') \
		tests/integration/action/Runner.Worker
	mypy --strict --scripts-are-modules --no-error-summary --cache-dir=$(BUILD)/mypy $(LINT_PYTHON)

lint-javascript:
	find tests -name '*.js' -print0 | xargs -0 -n 1 node --check
	modules=$$(tests/packages/typescript) && $$modules/.bin/tsc --noEmit --allowJs --checkJs --strict \
		--noUnusedLocals --skipLibCheck --target es2022 --lib es2022 --module node16 \
		--typeRoots $$modules/@types --types node $(LINT_JAVASCRIPT)

lint-shell:
	shellcheck $(LINT_SHELL)

lint-tidy: $(addprefix tidy/,$(filter %.c,$(LINT_C)))

tidy/bpf/%: bpf/%
	$(TIDY) $< -- $(BPF_CFLAGS)

# The sources include generated headers, which a build leaves behind.
tidy/%: % | all
	$(TIDY) $< -- -std=gnu11 $(WARNINGS) $(PROJECT_CPPFLAGS) $(CPPFLAGS)
