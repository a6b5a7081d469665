# kubectl finds a plugin on the PATH by its name, so this one is no sibling of egressctl's.

KUBECTL_PLUGIN := $(BUILD)/kubectl-egressctl

all: $(KUBECTL_PLUGIN)

$(KUBECTL_PLUGIN): $(BUILD)/userspace/cli/kubectl/main.o $(BUILD)/userspace/base/stamp.o $(ARCHIVE)
	$(CC) $(CFLAGS) $(HARDENING_LDFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(ARCHIVE) $(LINK_LIBS)
