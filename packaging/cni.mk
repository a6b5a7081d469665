# The CNI plugin runs on nodes that have none of our libraries. No sanitizer works in a static program.

all: $(BUILD)/egressctl-cni

$(BUILD)/egressctl-cni: userspace/platform/cni/plugin.c userspace/platform/kube/call.c \
		userspace/base/error.c userspace/platform/kube/call.h $(wildcard userspace/base/*.h) \
		 | $(BUILD)/.dependencies
	$(filter-out -fsanitize=%,$(COMPILE) $(LDFLAGS)) -static -o $@ $(filter %.c,$^) -ljansson

# So does egressctl-trust, in the images of pods. Each of those holds a copy in memory.
TRUST_SOURCES := $(wildcard userspace/platform/trust/*.c) \
	$(patsubst %,userspace/base/%.c,alloc base64 environment error file path rights strings)
TRUST_OBJECTS := $(TRUST_SOURCES:%.c=$(BUILD)/static/%.o)

all: $(BUILD)/egressctl-trust

$(BUILD)/static/%.o: %.c | $(BUILD)/.dependencies
	@mkdir -p $(@D)
	$(filter-out -fsanitize=%,$(COMPILE)) -ffunction-sections -MMD -MP -c -o $@ $<

$(BUILD)/egressctl-trust: $(TRUST_OBJECTS)
	$(filter-out -fsanitize=%,$(COMPILE) $(LDFLAGS)) -static -s -Wl,--gc-sections -o $@ $^ -ljansson -lmd

-include $(TRUST_OBJECTS:.o=.d)

# Static, so that no variable or library that a pod is given can change what it does.
all: $(BUILD)/egressctl-wait

$(BUILD)/egressctl-wait: $(BUILD)/static/userspace/platform/wait/main.o
	$(filter-out -fsanitize=%,$(COMPILE) $(LDFLAGS)) -static -s -o $@ $^

-include $(BUILD)/static/userspace/platform/wait/main.d
