# `make fuzz` runs each libFuzzer target in this directory for FUZZ_SECONDS, under ASan and UBSan.

FUZZERS ?= $(patsubst tests/fuzz/%_fuzz.c,%,$(wildcard tests/fuzz/*_fuzz.c))
FUZZ_SECONDS ?= 600
FUZZ_CFLAGS := -O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all

# None of the code that loads programs or attaches them: no input can reach it.
FUZZ_SOURCES := $(wildcard $(addprefix userspace/,workers/*.c workers/dns/*.c events/*.c policy/*.c base/*.c \
	daemon/lookups/*.c model/*.c api/*messages.c api/errors.c api/writers.c api/instance.c api/author.c \
	cli/run/handover.c cli/run/member_job.c cli/run/job.c cli/run/descriptors.c cli/run/user.c \
	cli/event_file.c cli/report/*.c \
	daemon/api/routes.c daemon/policies.c workers/relay/*.c workers/relay/*/*.c))

.PHONY: fuzz fuzz-programs

$(BUILD)/libfuzzed.a: $(filter-out %/main.o,$(FUZZ_SOURCES:%.c=$(BUILD)/%.o)) \
		$(patsubst %,$(BUILD)/llhttp/%.o,api http llhttp)
	rm -f $@
	$(AR) rcsT $@ $^

$(BUILD)/policy_fuzz: FUZZ_LIBS := -Wl,--wrap=statement_read
$(BUILD)/api_fuzz: FUZZ_LIBS := -Wl,--wrap=store_save_policy
$(BUILD)/state_fuzz: FUZZ_LIBS := -Wl,--wrap=log_message
$(BUILD)/hello_fuzz: FUZZ_LIBS := -lssl -lcrypto
$(BUILD)/connection_fuzz: FUZZ_LIBS := -Wl,--wrap=gate_route

WEBHOOK_FUZZ_OBJECTS := $(patsubst %,$(BUILD)/userspace/%.o,base/http/message base/http/transfer \
	$(addprefix platform/,kube/api kube/call kube/refusals webhook/admission webhook/inject \
	webhook/patch webhook/review))
$(BUILD)/webhook_fuzz: $(WEBHOOK_FUZZ_OBJECTS)
$(BUILD)/webhook_fuzz: FUZZ_LIBS := $(WEBHOOK_FUZZ_OBJECTS) $(BUILD)/libfuzzed.a -Wl,--wrap=kube_api_call

# It has the daemon's handlers, and none of what they call for a sandbox that runs.
MEMBERS_FUZZ_OBJECTS := $(patsubst %,$(BUILD)/userspace/%.o,\
	datapath/generation datapath/slot \
	$(addprefix daemon/,hosts lifecycle persist reload sandbox swap relay/bindings relay/proxy \
	intake/decisions intake/under_grant traffic/measure traffic/table traffic/traffic \
	$(addprefix api/,access controls describe dispatch held sandboxes scope) \
	$(addprefix controls/,approvals controls grants halt held requests) \
	$(addprefix members/,bounds ceiling quota)))
$(BUILD)/members_fuzz: $(MEMBERS_FUZZ_OBJECTS)
$(BUILD)/members_fuzz: FUZZ_LIBS := $(MEMBERS_FUZZ_OBJECTS) $(BUILD)/libfuzzed.a -no-pie \
	-Wl,--unresolved-symbols=ignore-all $(patsubst %,-Xlinker --wrap=%,store_save \
	store_save_policy store_remove timer_start policy_seal policy_unpack)

$(BUILD)/%_fuzz: tests/fuzz/%_fuzz.c $(BUILD)/libfuzzed.a
	$(COMPILE) -fsanitize=fuzzer -MMD -MP $(LDFLAGS) -o $@ $< $(BUILD)/libfuzzed.a \
		$(FUZZ_LIBS) $(LINK_LIBS)

fuzz-programs: $(FUZZERS:%=$(BUILD)/%_fuzz)

fuzz:
	$(call prepare,test fuzz,fuzz-programs BUILD=$(BUILD)/fuzz CC=$(CLANG) CFLAGS='$(FUZZ_CFLAGS)')
	@tests/fuzz/run $(BUILD)/fuzz $(FUZZ_SECONDS) $(FUZZERS)

-include $(FUZZERS:%=$(BUILD)/%_fuzz.d)
