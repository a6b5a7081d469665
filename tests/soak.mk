# `make soak` runs each program in tests/soak at its full count, in a lab of its own.

SOAKS ?= $(wildcard tests/soak/*)

.PHONY: soak

soak:
	$(call prepare,lab test docker kube vm,all $(CLIENTS))
	@tests/integration/kube/programs >/dev/null
	@BUILD=$(BUILD) tests/vm/kernel 6.1 >/dev/null
	@status=0; for program in $(SOAKS); do \
		echo "== $$program"; BUILD=$(BUILD) tests/lab/enter $$program || status=1; \
	done; exit $$status
