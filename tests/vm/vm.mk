# `make test-vm`: the tests in core.list, or TESTS, on Debian's kernel VM_KERNEL under QEMU.
# `make test-kernels`: the whole end-to-end suite, or TESTS, on each kernel.

VM_KERNEL ?= 6.1

.PHONY: test-vm test-kernels

test-vm:
	$(call prepare,lab test vm,test-programs)
	@BUILD=$(BUILD) tests/vm/kernel $(VM_KERNEL) >/dev/null
	@$(if $(filter %/systemd.bats,$(TESTS)),BUILD=$(BUILD) tests/vm/resolved)
	@VM_KERNEL=$(VM_KERNEL) LAB_SLOWDOWN=10 \
		$(if $(filter file,$(origin TESTS)),BUILD=$(BUILD) tests/vm/core,$(RUN_TESTS) $(TESTS))

KERNEL_TESTS := $(if $(filter file,$(origin TESTS)),$(wildcard tests/e2e/*.bats \
	tests/kernel/*_test.c tests/vm/*.bats),$(TESTS))
# Those for one kernel alone, which the shell finds.
OWN_KERNEL_TESTS := $(if $(filter file,$(origin TESTS)),$$(find tests -path "tests/linux-$$kernel/*.bats" | xargs))

test-kernels:
	@status=0; for kernel in 6.1 6.12; do \
		echo "Linux $$kernel"; \
		$(MAKE) --silent test-vm VM_KERNEL=$$kernel TESTS="$(KERNEL_TESTS) $(OWN_KERNEL_TESTS)" || status=1; \
	done; exit $$status
