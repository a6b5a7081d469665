# The CNI plugin runs on nodes that have none of our libraries. No sanitizer works in a static program.

all: $(BUILD)/egressctl-cni

$(BUILD)/egressctl-cni: userspace/platform/cni/plugin.c userspace/platform/kube/call.c \
		userspace/base/error.c userspace/platform/kube/call.h $(wildcard userspace/base/*.h) \
		 | $(BUILD)/.dependencies
	$(filter-out -fsanitize=%,$(COMPILE) $(LDFLAGS)) -static -o $@ $(filter %.c,$^) -ljansson
