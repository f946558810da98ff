# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Included by selftests/Makefile: the fuzzers, and the runs that take long.

# This one goes through libfabric, whose helpers clash with those of robust.
HUGE_TEST := $(O)/selftests/stress/huge_test
$(HUGE_TEST): $(call helpers,selftests/fabric) | lib

$(filter-out $(HUGE_TEST), \
	$(filter $(O)/selftests/robust/% $(O)/selftests/stress/%,$(TEST_PROGRAMS))): \
	$(call helpers,selftests/robust) $(O)/selftests/uapi/raw.o
$(addprefix $(O)/selftests/robust/,failover_test hardware_test): | tools
$(O)/selftests/stress/node_test: $(O)/selftests/fabric/fusefile.o
$(O)/selftests/stress/failnth_test: private LDFLAGS += -Wl,--wrap=ioctl

FUZZERS := $(O)/selftests/robust/fuzzer64 $(O)/selftests/robust/fuzzer32
FUZZER_SOURCES := $(wildcard selftests/robust/fuzzer/*.c selftests/common/*.c) \
	selftests/robust/dice.c selftests/uapi/raw.c

$(O)/selftests/robust/ioctl_fuzz_test: | $(FUZZERS)
$(FUZZERS): $(O)/selftests/robust/fuzzer%: $(FUZZER_SOURCES) uapi/linux/fidfd.h \
		lib/include/rdma/fidfd_raw.h \
		$(wildcard $(addsuffix *.h,$(sort $(dir $(FUZZER_SOURCES)))))
	$(call announce,CC$*)
	$(Q)$(CC) -m$* $(filter-out -MMD -MP,$(USER_FLAGS)) $(CFLAGS) $(TEST_FLAGS) \
		-idirafter /usr/include/$$($(CC) -print-multiarch) \
		-D_FILE_OFFSET_BITS=64 -o $@ $(FUZZER_SOURCES)

# $(call long,NAME,KERNEL,SUITES,SIZES): those of SUITES that T leaves, if any.
wanted = $(if $(T),$(filter $(foreach s,$1,$s $s/% $s:%),$(PICKS)),$(filter-out $(LEFT_OUT),$1))
define long
+$(Q)$(if $(call wanted,$3),LOGS=$1 TIMEOUT=$${TIMEOUT:-14400} \
	SUITE_TIMEOUT=$${SUITE_TIMEOUT:-7200} $(MAKE) test K=$(or $(K),$2) \
	T='$(call wanted,$3)' SIZES='$4 $(SIZES)',:)
endef

.PHONY: fuzz stress scale coverage coverage-report
fuzz:
	$(call long,fuzz,debug,robust/ioctl_fuzz robust/frame_fuzz,ioctls=1000000 frames=100000 odds=150)

stress:
	$(call long,stress,debug,$(filter-out stress/scale,$(call suites,stress)))

scale: export ICOUNT := 1
scale:
	$(call long,scale,6.12,stress/scale)

coverage:
	$(Q)rm -rf $(O)/coverage/logs
	+$(Q)$(MAKE) -k -j1 O=$(O)/coverage GCOV=1 test-debug fuzz stress coverage-report

coverage-report:
	$(Q)$(RIG)/coverage.py $(O)/kernel-$$(cat $(FIDFD_CACHE)/kernels/debug/release) \
		$(O)/logs
