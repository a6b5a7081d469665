# `make test-vm`: the tests in core.list, or TESTS, on Debian's kernel VM_KERNEL under QEMU.

VM_KERNEL ?= 6.1

.PHONY: test-vm

test-vm:
	$(call prepare,lab test vm,test-programs)
	@BUILD=$(BUILD) tests/vm/kernel $(VM_KERNEL) >/dev/null
	@VM_KERNEL=$(VM_KERNEL) LAB_SLOWDOWN=10 \
		$(if $(filter file,$(origin TESTS)),BUILD=$(BUILD) tests/vm/core,$(RUN_TESTS) $(TESTS))
