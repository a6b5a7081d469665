# `make bench` runs each of BENCHES in a lab of its own. docs/performance.md describes the first.

BENCHES ?= tests/bench/compare/compare.py $(if $(ROWS)$(BRIEF),,$(wildcard tests/bench/events tests/bench/report)) \
	$(if $(ROWS),,tests/bench/watch tests/bench/fleet/fleet.py)
BENCH_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/bench/*.c))

.PHONY: bench

$(BENCH_PROGRAMS): $(BUILD)/%: %.c
	@mkdir -p $(@D)
	$(CC) $(CLIENT_FLAGS) -o $@ $< -Wl,--as-needed -lssl -lcrypto -lbpf -pthread

bench:
	$(call prepare,lab test bench,all $(CLIENTS) $(BENCH_PROGRAMS))
	@status=0; for program in $(BENCHES); do \
		BUILD=$(BUILD) tests/lab/enter $$program $(if $(BRIEF),--brief) $(ROWS) || status=1; \
	done; exit $$status

-include $(BENCH_PROGRAMS:=.d)
