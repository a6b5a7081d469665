# Builds each policies/NAME.policy into the binary as the preset NAME.

PRESETS := $(sort $(wildcard policies/*.policy))
PRESET_TABLE := $(BUILD)/gen/presets.inc

# The directory is a prerequisite so that removing a preset counts as a change.
$(PRESET_TABLE): $(PRESETS) policies/presets.mk policies/.
	@mkdir -p $(@D)
	for file in $(PRESETS); do \
		printf '{"%s", ""\n' "$$(basename "$$file" .policy)"; \
		od -An -v -to1 "$$file" | sed 's/ /\\/g; s/.*/"&"/'; \
		echo '},'; \
	done >$@

$(BUILD)/userspace/policy/presets.o: $(PRESET_TABLE)
