# The CNI plugin runs on nodes that have none of our libraries. No sanitizer works in a static program.

all: $(BUILD)/egressctl-cni

$(BUILD)/egressctl-cni: cni/plugin.c userspace/kube/call.c userspace/util/error.c \
		userspace/kube/call.h $(wildcard userspace/util/*.h) | $(BUILD)/.dependencies
	$(filter-out -fsanitize=%,$(COMPILE) $(LDFLAGS)) -static -o $@ $(filter %.c,$^) -ljansson
