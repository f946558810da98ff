# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

# The release. The Makefile and the packages take it from here.
fidfd-version := 0.2.0

fidfd-dirs := kernel $(addprefix kernel/,ep proto conn xprt xprt/local xprt/rdma \
	xprt/ud queues mm core diag)
fidfd-sources := $(sort $(wildcard $(fidfd-dirs:%=$(src)/%/*.c)))

obj-m := fidfd.o
fidfd-y := $(fidfd-sources:$(src)/%.c=%.o)

ccflags-y := -I$(src)/kernel -I$(src)/uapi
CFLAGS_kernel/main.o := -DFIDFD_VERSION='"$(fidfd-version)"'
ifeq ($(FIDFD_DEBUG),1)
ccflags-y += -DFIDFD_DEBUG
endif
# The KUnit tests are a module of their own, so that fidfd.ko needs no kunit.ko.
ifeq ($(FIDFD_DEBUG)$(if $(CONFIG_KUNIT),1),11)
obj-m += fidfd_kunit.o
fidfd_kunit-y := $(patsubst $(src)/%.c,%.o,$(wildcard $(src)/kernel/kunit/*_test.c))
fidfd-y += kernel/kunit/exports.o
endif
ifeq ($(GCOV),1)
GCOV_PROFILE := y
endif

# A vendor's OFED replaces ib_core, so its headers and symbol versions must win.
OFA_DIR ?= $(patsubst %/Module.symvers,%,$(firstword $(wildcard \
	$(foreach d,*/$(KERNELRELEASE) default .,/usr/src/ofa_kernel/$d/Module.symvers))))
ifneq ($(OFA_DIR),)
$(if $(wildcard $(OFA_DIR)/Module.symvers),,$(error OFA_DIR=$(OFA_DIR) has no Module.symvers))
# Its "default" is a link to the folder of whichever kernel it was last built for.
$(foreach d,$(filter $(realpath $(OFA_DIR)),$(wildcard /usr/src/ofa_kernel/*/*)), \
	$(if $(filter-out $(KERNELRELEASE),$(notdir $d)),$(error The OFED in $d is for another \
	kernel. Build it for $(KERNELRELEASE), or set OFA_DIR= for the kernel's own stack)))
LINUXINCLUDE := -I$(OFA_DIR)/include -I$(OFA_DIR)/include/uapi $(LINUXINCLUDE) \
	$(addprefix -include ,$(wildcard $(OFA_DIR)/include/linux/compat-2.6.h))
KBUILD_EXTRA_SYMBOLS += $(OFA_DIR)/Module.symvers
endif

# Each kernel/probes/name.c that compiles defines FIDFD_HAVE_NAME in probes.h,
# which every source gets. The compiler's objections stay in name.probe.log.
fidfd-probes := $(patsubst $(src)/%.c,%.probe,$(wildcard $(src)/kernel/probes/*.c))

quiet_cmd_fidfd_probe = PROBE   $@
      cmd_fidfd_probe = {						\
	echo "/* $* on $(KERNELRELEASE) */";				\
	if $(CC) $(c_flags) -Werror=int-conversion -fsyntax-only $< 2>$@.log; then \
		echo "$(pound)define FIDFD_HAVE_$$(echo $* | tr a-z A-Z) 1"; \
	fi; } >$@

$(obj)/kernel/probes/%.probe: $(src)/kernel/probes/%.c FORCE
	$(call if_changed,fidfd_probe)

# Some kernels declare these and do not export them.
fidfd-symbols := int_active_memcg mmput_async sched_setattr_nocheck

filechk_fidfd_probes = cat /dev/null $(sort $(filter %.probe,$^)) &&	\
	sed -n $(foreach s,$(fidfd-symbols),				\
		-e 's/.*\t\($s\)\t.*/$(pound)define FIDFD_EXPORTS_\U\1 1/p')	\
		$(objtree)/Module.symvers

$(obj)/probes.h: $(addprefix $(obj)/,$(fidfd-probes)) FORCE
	$(call filechk,fidfd_probes)

fidfd-objects := $(addprefix $(obj)/,$(fidfd-y) $(fidfd_kunit-y))
$(fidfd-objects): $(obj)/probes.h
$(fidfd-objects): private ccflags-y += -include $(obj)/probes.h

targets += $(fidfd-probes)
clean-files := probes.h kernel/probes/*.probe*
