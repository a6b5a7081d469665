# `make install`, `make uninstall` and `make deb`. docs/install.md describes them.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
# egressctl finds its other programs from where it is itself.
LIBEXECDIR := $(dir $(BINDIR:/=))libexec/egressctl
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
DOCDIR ?= $(DATADIR)/doc/egressctl
AGENTDIR ?= $(DATADIR)/egressctl/agents
UNITDIR ?= $(PREFIX)/lib/systemd/system
BASHDIR ?= $(DATADIR)/bash-completion/completions
ZSHDIR ?= $(DATADIR)/zsh/site-functions
FISHDIR ?= $(DATADIR)/fish/vendor_completions.d
INSTALL ?= install

# The program looks here, whatever the prefix.
CONFDIR := /etc/egressctl

# The manual is made from the help, so a cross build needs a program that runs on this machine.
NATIVE ?= $(BUILD)/egressctl
MANUALS := $(BUILD)/man/egressctl.8 $(BUILD)/man/egressctl-policy.5 $(BUILD)/man/kubectl-egressctl.1

# $(call on_host,SCRIPT ARGUMENT) runs one of the package's scripts, unless this is only staging.
on_host = $(if $(DESTDIR),,EGRESSCTL_PROGRAM='$(BINDIR:/=)/egressctl' packaging/debian/$(1))

.PHONY: install uninstall deb

$(MANUALS): $(NATIVE) packaging/manual README.md $(wildcard docs/*.md)
	@packaging/dependencies check packaging/install.packages
	@mkdir -p $(@D)
	packaging/manual $(NATIVE) $(@F) >$@

# The launcher is copied as a plain program. postinst gives it its group and mode.
install: $(PROGRAMS) $(KUBECTL_PLUGIN) $(LAUNCHER) $(MANUALS)
	$(INSTALL) -D -m 755 -t '$(DESTDIR)$(LIBEXECDIR)' $(SIBLINGS) $(LAUNCHER)
	$(INSTALL) -D -m 755 $(BUILD)/egressctl '$(DESTDIR)$(BINDIR)/egressctl'
	$(INSTALL) -m 755 -t '$(DESTDIR)$(BINDIR)' $(KUBECTL_PLUGIN)
	sed 's|@BINDIR@|$(BINDIR)|' packaging/egressctl.service | \
		$(INSTALL) -D -m 644 /dev/stdin '$(DESTDIR)$(UNITDIR)/egressctl.service'
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(MANDIR)/man8' $(filter %.8,$^)
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(MANDIR)/man5' $(filter %.5,$^)
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(MANDIR)/man1' $(filter %.1,$^)
	$(INSTALL) -D -m 644 packaging/completions/egressctl.bash '$(DESTDIR)$(BASHDIR)/egressctl'
	$(INSTALL) -D -m 644 packaging/completions/egressctl.zsh '$(DESTDIR)$(ZSHDIR)/_egressctl'
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(FISHDIR)' packaging/completions/egressctl.fish
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(AGENTDIR)' packaging/agents/*
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(DOCDIR)' README.md
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(DOCDIR)/docs' docs/*.md
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(DOCDIR)/examples' policies/examples/* \
		packaging/alerts.yml packaging/daemon.conf
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(DOCDIR)/examples/compose' packaging/examples/compose/*
	for file in $(filter-out %/compose,$(wildcard packaging/examples/*)); do \
		$(INSTALL) -m "$$(test -x "$$file" && echo 755 || echo 644)" "$$file" \
			'$(DESTDIR)$(DOCDIR)/examples' || exit; \
	done
	$(INSTALL) -d '$(DESTDIR)$(CONFDIR)/policies'
	$(INSTALL) -d -m 700 '$(DESTDIR)$(CONFDIR)/secrets'
	test -e '$(DESTDIR)$(CONFDIR)/daemon.conf' || \
		$(INSTALL) -m 644 packaging/daemon.conf '$(DESTDIR)$(CONFDIR)'
	$(call on_host,postinst configure)

# Settings that were edited, installed policies, secrets and the events stay.
uninstall:
	$(call on_host,prerm remove)
	rm -f '$(DESTDIR)$(BINDIR)/egressctl' '$(DESTDIR)$(UNITDIR)/egressctl.service' \
		'$(DESTDIR)$(BINDIR)/kubectl-egressctl' '$(DESTDIR)$(MANDIR)/man1/kubectl-egressctl.1' \
		'$(DESTDIR)$(MANDIR)/man8/egressctl.8' '$(DESTDIR)$(MANDIR)/man5/egressctl-policy.5' \
		'$(DESTDIR)$(BASHDIR)/egressctl' '$(DESTDIR)$(ZSHDIR)/_egressctl' \
		'$(DESTDIR)$(FISHDIR)/egressctl.fish' '$(DESTDIR)$(DOCDIR)/README.md'
	rm -f $(patsubst packaging/agents/%,'$(DESTDIR)$(AGENTDIR)/%',$(wildcard packaging/agents/*))
	rm -rf '$(DESTDIR)$(LIBEXECDIR)' '$(DESTDIR)$(DOCDIR)/docs' '$(DESTDIR)$(DOCDIR)/examples'
	! cmp -s packaging/daemon.conf '$(DESTDIR)$(CONFDIR)/daemon.conf' || \
		rm '$(DESTDIR)$(CONFDIR)/daemon.conf'
	rmdir '$(DESTDIR)$(DOCDIR)' '$(DESTDIR)$(CONFDIR)/policies' '$(DESTDIR)$(CONFDIR)/secrets' \
		'$(DESTDIR)$(CONFDIR)' '$(DESTDIR)$(AGENTDIR)' '$(DESTDIR)$(DATADIR)/egressctl' 2>/dev/null || true
	$(call on_host,postrm remove)

# The package is left in DEBDIR.
DEBDIR ?= .
DEB_STAGE ?= $(BUILD)/deb

deb:
	@packaging/dependencies check $(addprefix packaging/,build.packages install.packages deb.packages)
	rm -rf $(DEB_STAGE)
	$(MAKE) install DESTDIR=$(DEB_STAGE)/debian/egressctl PREFIX=/usr \
		UNITDIR=/lib/systemd/system ZSHDIR=/usr/share/zsh/vendor-completions
	CC='$(CC)' packaging/debian/pack $(DEB_STAGE) '$(VERSION)' '$(DEBDIR)'
