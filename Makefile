# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# "make help" lists the targets. Everything is built under $(O).

O ?= build
override O := $(abspath $(O))
export O

VERSION := $(shell sed -n 's/^fidfd-version := //p' Kbuild)

KDIR ?= /lib/modules/$(shell uname -r)/build
KRELEASE = $(shell sed -n 's/.*UTS_RELEASE "\(.*\)"/\1/p' \
	$(KDIR)/include/generated/utsrelease.h 2>/dev/null)
MODULE_DIR = $(O)/kernel-$(KRELEASE)

PREFIX ?= /usr
# libfabric looks for providers beside itself, whatever our prefix is.
LIBDIR ?= $(patsubst %/,%,$(dir $(realpath $(shell $(CC) -print-file-name=libfabric.so))))

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Werror
USER_FLAGS := -D_GNU_SOURCE= -Iuapi -Ilib/include -pthread -MMD -MP $(WARNINGS)

# The kernel's Makefile has its own meaning for O=.
MAKEOVERRIDES :=
MAKEFLAGS += --no-print-directory --no-builtin-rules
.DELETE_ON_ERROR:

Q := $(if $(filter 1,$(V)),,@)
announce = @printf '  %-7s %s\n' $1 $(@:$(O)/%=%); mkdir -p $(@D)
objects = $(patsubst %.c,$(O)/%.o,$(wildcard $1))

define link
$(call announce,LD)
$(Q)$(CC) $(LDFLAGS) -pthread -o $@ $(filter %.o,$^) -Wl,--as-needed $1
endef

.PHONY: all module clean help
all: module lib tools

$(O)/%.o: %.c
	$(call announce,CC)
	$(Q)$(CC) $(USER_FLAGS) $(CPPFLAGS) $(CFLAGS) $(LOCAL_FLAGS) -c -o $@ $<

# Kbuild writes beside the sources, so it is given a tree of links to them.
module:
	$(if $(KRELEASE),,$(error no kernel headers at $(KDIR): install them, or set KDIR))
	$(Q)mkdir -p $(MODULE_DIR)
	$(Q)cp -rsf $(addprefix $(CURDIR)/,Kbuild kernel uapi) $(MODULE_DIR)
	$(Q)find $(MODULE_DIR) -xtype l -delete
	$(Q)flock $(MODULE_DIR) $(MAKE) -C $(KDIR) M=$(MODULE_DIR) $(KBUILD_ARGS) modules

include lib/Makefile tools/Makefile selftests/Makefile tools/packaging/Makefile
include Documentation/Makefile
-include $(wildcard $(addprefix $(O)/,lib/*.d tools/*/*.d selftests/*/*.d))

clean:
	$(if $(wildcard $(O)/Kbuild),$(error O=$(O) is a source tree))
	rm -rf $(addprefix $(O)/,kernel-* bin lib tools selftests logs lint \
		docs packaging packages package-check other-builds arm64)

define HELP
Building
  all          the module, the provider and the tools (default)
  module       fidfd.ko, for KDIR= or the running kernel
               OFA_DIR= a vendor's OFED, FIDFD_DEBUG=1 extra checks, GCOV=1
  lib, tools   libfidfd-fi.so; the commands and examples
  install      with DESTDIR=, PREFIX=, LIBDIR=, KDIR=; uninstall undoes it
  deb, rpm     packages, in build/packages; rpm KMOD=1 adds a prebuilt module
  htmldocs     the manual, in build/docs/html
  clean        remove what was built under O= (default: build)

In QEMU guests, on Debian 12; missing packages are installed
  demo         send messages between two guests
  test         all quick suites on Linux 6.1 and 6.12, and against each release;
               then test-devices and test-core
               T=fabric/cq, T='uapi/*', T=fabric/cq:TEST, K=6.1, DEV=siw
               DEV=none or LOCAL=1 for the local transport, here and below
  test-debug   all quick suites on a kernel with KASAN, lockdep and kmemleak
  test-core    the part of "test" that runs on that kernel
  test-devices the part of "test" that runs on siw, with lowered limits, and
               with no device
  fuzz         the long runs of the ioctl and frame fuzzers; SEED=, SIZES=
  stress       failed allocations, kills, floods and bad links; T=, SIZES=
  scale        2,000 connections and 10,000 CQs
  coverage     the module's lines that test-debug, fuzz and stress reach
  test-mpich, test-openmpi5  the MPI suites with conda-forge's; need micromamba
  test-arm64   the data path on arm64 with 16 KiB pages, and with an x86-64 peer
  test-packages  install, upgrade, use and remove the packages of a clone; URL=
  bench        count instructions for each message, beside verbs
  run          CMD='shell command' in one guest
               K=6.1|6.12|debug|5.10|newest|arm64
               MEM=, CPUS=, ICOUNT=1, DEV=siw|none, LOCAL=0
  run-cluster  CMD='shell command' on the first of two guests

On this machine
  test-local   the suites, on a node that has the module loaded
  test-builds  compile for a stand-in OFED; rpmbuild; install
  lint         checkpatch, clang-format, shellcheck, sparse, kernel-doc
  format       apply clang-format

Documentation/testing.rst has the details.
endef

help:
	@$(info $(HELP)):
