# `make test-cross`: builds for arm64, with no warning, against libraries in the build directory.

SYSROOT := $(abspath $(BUILD)/arm64/sysroot)

.PHONY: test-cross

$(SYSROOT)/.complete: packaging/build.packages
	tests/cross/sysroot $(@D) && touch $@

test-cross:
	$(call prepare,package,$(SYSROOT)/.complete)
	@PKG_CONFIG_SYSROOT_DIR=$(SYSROOT) \
		PKG_CONFIG_LIBDIR=$(SYSROOT)/usr/lib/aarch64-linux-gnu/pkgconfig:$(SYSROOT)/usr/share/pkgconfig \
		$(MAKE) --silent --jobs=$(shell nproc) BUILD=$(BUILD)/arm64 WERROR=1 CFLAGS=-O0 \
		CC='aarch64-linux-gnu-gcc --sysroot=$(SYSROOT)'
	for program in $(notdir $(PROGRAMS)); do \
		readelf --file-header $(BUILD)/arm64/$$program | grep AArch64 || exit; \
	done
