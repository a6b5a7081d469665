# Test targets, included by the Makefile.

UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*_test.c))

$(BUILD)/tests/unit/%_test: tests/unit/%_test.c $(ARCHIVE)
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP $(LDFLAGS) -o $@ $< $(ARCHIVE) -lcmocka $(LINK_LIBS)

-include $(UNIT_TESTS:=.d)
