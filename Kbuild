# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

fidfd-dirs := kernel $(addprefix kernel/,queues endpoints transport memory)
fidfd-sources := $(sort $(wildcard $(fidfd-dirs:%=$(src)/%/*.c)))

obj-m := fidfd.o
fidfd-y := $(fidfd-sources:$(src)/%.c=%.o)

ccflags-y := -I$(src)/kernel -I$(src)/uapi
ifeq ($(FIDFD_DEBUG),1)
ccflags-y += -DFIDFD_DEBUG
endif
ifeq ($(GCOV),1)
GCOV_PROFILE := y
endif

# A vendor's OFED replaces ib_core, so its headers and symbol versions must win.
OFA_DIR ?= $(firstword $(wildcard /usr/src/ofa_kernel/default /usr/src/ofa_kernel))
ifneq ($(OFA_DIR),)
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

filechk_fidfd_probes = cat /dev/null $(sort $(filter %.probe,$^))

$(obj)/probes.h: $(addprefix $(obj)/,$(fidfd-probes)) FORCE
	$(call filechk,fidfd_probes)

$(addprefix $(obj)/,$(fidfd-y)): $(obj)/probes.h
$(addprefix $(obj)/,$(fidfd-y)): private ccflags-y += -include $(obj)/probes.h

targets += $(fidfd-probes)
clean-files := probes.h kernel/probes/*.probe*
