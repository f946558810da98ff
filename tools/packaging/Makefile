# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Included by the top-level Makefile: installing, and the packages.

PACKAGING := tools/packaging
UDEV_DIR ?= /usr/lib/udev/rules.d
MODULES_LOAD_DIR ?= /usr/lib/modules-load.d
DKMS_DIR := /usr/src/fidfd-$(VERSION)
MAN_PAGES = $(wildcard Documentation/man/*.[1-8])

# Pairs of FILE:DESTINATION.
load-at-boot = $(PACKAGING)/modules-load.conf:$(MODULES_LOAD_DIR)/fidfd.conf
installed-module = $(load-at-boot) \
	$(MODULE_DIR)/fidfd.ko:/lib/modules/$(KRELEASE)/extra/fidfd.ko
installed-dkms = $(load-at-boot) $(O)/packaging/dkms.conf:$(DKMS_DIR)/dkms.conf \
	$(O)/packaging/dkms-rebuild:$(DKMS_DIR)/dkms-rebuild \
	$(foreach f,Kbuild $(shell find kernel uapi -name '*.[ch]'),$f:$(DKMS_DIR)/$f)
installed-user = \
	$(PROVIDER):$(LIBDIR)/libfabric/libfidfd-fi.so \
	$(COMMAND):$(PREFIX)/bin/fidfd \
	tools/fidfd/completion.bash:$(PREFIX)/share/bash-completion/completions/fidfd \
	$(O)/packaging/modulefile:$(PREFIX)/share/modulefiles/fidfd \
	$(PACKAGING)/60-fidfd.rules:$(UDEV_DIR)/60-fidfd.rules \
	$(O)/packaging/fidfd.pc:$(PREFIX)/share/pkgconfig/fidfd.pc \
	$(foreach f,$(wildcard uapi/linux/*.h),$f:$(f:uapi/%=$(PREFIX)/include/%)) \
	$(foreach f,$(wildcard lib/include/rdma/*.h),$f:$(f:lib/%=$(PREFIX)/%)) \
	$(foreach f,$(MAN_PAGES),$f:$(PREFIX)/share/man/man$(subst .,,$(suffix $f))/$(notdir $f))

.PHONY: install install-module install-dkms install-user uninstall dist deb rpm FORCE
.PHONY: test-packages test-builds

# Always made, since PREFIX may have changed.
$(O)/packaging/%: $(PACKAGING)/%.in FORCE
	$(Q)mkdir -p $(@D)
	$(Q)sed -e 's|@VERSION@|$(VERSION)|; s|@PREFIX@|$(PREFIX)|' \
		-e 's|@LIBDIR@|$(LIBDIR)|' $< >$@
	$(Q)chmod --reference=$< $@

install: install-module install-user
	$(if $(DESTDIR),,depmod $(KRELEASE))

install-module: module
install-dkms: $(O)/packaging/dkms.conf $(O)/packaging/dkms-rebuild
install-user: lib $(COMMAND) $(O)/packaging/fidfd.pc $(O)/packaging/modulefile
install-module install-dkms install-user: install-%:
	$(Q)set -e; for pair in $(installed-$*); do \
		from=$${pair%%:*} to="$(DESTDIR)$${pair#*:}"; \
		echo "  INSTALL $$to"; \
		install -D -m $$(test -x $$from && echo 755 || echo 644) $$from "$$to"; \
	done

uninstall:
	$(Q)for pair in $(installed-module) $(installed-user); do \
		rm -fv "$(DESTDIR)$${pair#*:}"; \
	done
	$(if $(DESTDIR),,depmod $(KRELEASE))

TARBALL := $(O)/packages/fidfd-$(VERSION).tar.gz
# The packages' builds run make themselves, and must not inherit ours.
FRESH := env -u MAKEFLAGS -u MAKELEVEL -u MFLAGS -u O -u CMD

dist:
	$(Q)mkdir -p $(O)/packages
	$(Q)tar -czf $(TARBALL) --transform 's|^|fidfd-$(VERSION)/|' --owner 0 --group 0 \
		--sort name --exclude __pycache__ COPYING README.md Kbuild Makefile \
		Documentation kernel lib selftests tools uapi

DEB_TREE := $(O)/packages/fidfd-$(VERSION)

deb: dist $(O)/packaging/changelog
	$(Q)$(RIG)/packages build-essential debhelper dh-dkms libfabric-dev libmnl-dev
	$(Q)rm -rf $(DEB_TREE)
	$(Q)tar -C $(O)/packages -xzf $(TARBALL)
	$(Q)cp -r $(PACKAGING)/debian $(DEB_TREE)
	$(Q)sed "s/@DATE@/$$(date -R $(SOURCE_DATE_EPOCH:%=-d @%))/" \
		$(O)/packaging/changelog >$(DEB_TREE)/debian/changelog
	$(Q)cd $(DEB_TREE) && $(FRESH) dpkg-buildpackage --build=binary --no-sign
	$(Q)rm -rf $(DEB_TREE)
	@ls $(O)/packages/*_$(VERSION)_*.deb

# KMOD=1 adds a package with the module built for KDIR, and signed if SIGN_KEY is set.
KMOD_DEFINES = --define 'kmod_release $(KRELEASE)' --define 'kmod_kdir $(abspath $(KDIR))' \
	$(if $(SIGN_KEY),--define 'kmod_key $(abspath $(SIGN_KEY))' \
		--define 'kmod_cert $(abspath $(or $(SIGN_CERT),$(error SIGN_KEY needs SIGN_CERT)))')

rpm: dist
	$(if $(KMOD),$(if $(KRELEASE),,$(error no kernel headers at $(KDIR): set KDIR)))
	$(Q)$(FRESH) rpmbuild -tb $(RPMBUILD_ARGS) $(if $(KMOD),$(KMOD_DEFINES)) \
		--define '_topdir $(O)/packages/rpm' $(TARBALL)

URL ?= file://$(CURDIR)

test-packages:
	$(Q)$(RIG)/packages build guest
	$(Q)$(RIG)/package-check '$(URL)'

test-builds:
	$(Q)$(RIG)/packages build guest pkg-config
	$(Q)GUEST_KBUILD='$(GUEST_KBUILD)' $(RIG)/other-builds $(T)
