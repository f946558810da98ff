# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Included by the top-level Makefile: test programs, and the rig's targets.

RIG := selftests/rig
FIDFD_CACHE ?= $(HOME)/.cache/fidfd
KSELFTEST_DIR ?= $(FIDFD_CACHE)/linux-source-6.12/tools/testing/selftests
MPICC ?= mpicc.openmpi
export FIDFD_CACHE

# The guest's shell expands CMD, not make.
override CMD := $(value CMD)
export CMD

# Test programs

TEST_SOURCES := $(filter-out selftests/mpi/%,$(wildcard selftests/*/*_test.c))
TEST_PROGRAMS := $(TEST_SOURCES:%.c=$(O)/%)
MPI_PROGRAMS := $(patsubst %.c,$(O)/%,$(wildcard selftests/mpi/*.c))
helpers = $(filter-out %_test.o,$(call objects,$1/*.c selftests/common/*.c))

$(KSELFTEST_DIR)/kselftest_harness.h:
	$(Q)$(RIG)/kernel-source 6.12 >/dev/null

$(call objects,selftests/*/*.c): | $(KSELFTEST_DIR)/kselftest_harness.h
# The harness's macros have unused parameters and compare mixed types.
TEST_FLAGS := -O1 -isystem $(KSELFTEST_DIR) -Iselftests -Iselftests/common \
	-Wno-unused-parameter -Wno-sign-compare
$(O)/selftests/%.o: LOCAL_FLAGS := $(TEST_FLAGS)

.SECONDEXPANSION:
$(TEST_PROGRAMS): $(O)/%: $(O)/%.o $$(call helpers,$$(*D))
	$(call link,-lfabric -luring -lrdmacm -libverbs -lmnl -lm)
$(filter $(O)/selftests/cluster/% $(O)/selftests/compat/%,$(TEST_PROGRAMS)): \
	$(call helpers,selftests/fabric)

$(addprefix $(O)/selftests/fabric/,bounds_test outage_test): | tools

# What selftests/ops/uapi.py loads.
UAPI_BINDING := $(O)/selftests/ops/uapi.so
$(UAPI_BINDING:.so=.o): LOCAL_FLAGS := -fPIC
$(UAPI_BINDING): $(UAPI_BINDING:.so=.o)
	$(call link,-shared)

$(MPI_PROGRAMS): $(O)/%: %.c
	$(call announce,MPICC)
	$(Q)$(MPICC) $(USER_FLAGS) $(CFLAGS) -o $@ $< -lm

# Two more MPIs, from conda-forge. Debian's MPICH has no libfabric support.
MPICH_DIR ?= $(FIDFD_CACHE)/mpich
OPENMPI5_DIR ?= $(FIDFD_CACHE)/openmpi5
mpi_programs = $(MPI_PROGRAMS:$(O)/selftests/%=$(O)/selftests/$(notdir $1)/%)

# $(call other_mpi,PREFIX,PACKAGE)
define other_mpi
$1/bin/mpicc:
	micromamba create -y -p $1 --override-channels -c conda-forge $2

$(call mpi_programs,$1): $(O)/selftests/$(notdir $1)/%: selftests/%.c | $1/bin/mpicc
	$$(call announce,MPICC)
	$(Q)MPICH_CC=$(CC) OMPI_CC=$(CC) $1/bin/mpicc $(USER_FLAGS) $(CFLAGS) -o $$@ $$< \
		-Wl,-rpath,$1/lib -lm
endef

$(eval $(call other_mpi,$(MPICH_DIR),mpich=5))
$(eval $(call other_mpi,$(OPENMPI5_DIR),openmpi=5))

# Picking suites. T holds globs, each with an optional ":test".

comma := ,
matching = $(patsubst selftests/%_test,%,$(basename $(sort $(wildcard \
	$(foreach s,$1 $(1:=/*),selftests/$s_test.c selftests/$s_test.sh)))))

# These need a device or another node, or run on the host. A run on the local
# transport leaves them out, unless T has their very names.
DEVICE_SUITES := cluster compat rig $(addprefix ops/,command doctor examples)
DEVICE_SUITES += $(addprefix fabric/,device getinfo hardware links local* manual naming outage stranger)
DEVICE_SUITES += $(addprefix fabric/,others pinned verbs*)
DEVICE_SUITES += $(addprefix robust/,datagram failover frame_fuzz hardware rules wire)
DEVICE_SUITES += stress/cuts stress/link stress/quarantine fabric/firmware*
LEFT_OUT := $(if $(filter none,$(DEV))$(filter 1,$(LOCAL)),$(call matching,$(DEVICE_SUITES)))

suites = $(filter-out $(filter-out $1,$(LEFT_OUT)),$(call matching,$1))
pick = $(addsuffix $(addprefix :,$(word 2,$1)), \
	$(or $(call suites,$(firstword $1)),$(error no suite matches $(firstword $1))))
picks = $(foreach t,$(subst $(comma), ,$1),$(call pick,$(subst :, ,$t)))
# Only the debug kernel has KUnit, and it is too slow for the times of fabric/poller.
QUICK_SUITES = $(filter-out stress/% $(if $(filter debug,$(K)),fabric/poller,robust/kunit) \
	$(if $(WHOLE),$(NO_DEVICE_ONLY) $(ONCE)),$(call suites,*))
PICKS = $(call picks,$(or $(T),$(QUICK_SUITES)))
SUITES = $(foreach p,$(PICKS) $(CHECKED_PICKS) $(PINNED_PICKS) $(NO_DEVICE_PICKS) \
	$(ONCE_PICKS) $(DEBUG_PICKS) $(DEBUG_PINNED_PICKS) $(DEBUG_LOCAL_PICKS), \
	$(firstword $(subst :, ,$p)))
SCRIPTS = $(filter-out $(RIG)/% selftests/robust/%,$(wildcard $(SUITES:%=selftests/%_test.sh)))

# Only what the picked suites use has to compile.
SUITE_NEEDS = $(filter $(TEST_PROGRAMS),$(SUITES:%=$(O)/selftests/%_test)) \
	$(if $(filter-out uapi/% rig/% robust/% stress/%,$(SUITES)),lib) \
	$(if $(SCRIPTS),tools $(MPI_PROGRAMS) $(UAPI_BINDING)) \
	$(if $(filter cluster/verbs,$(SUITES)),$(O)/selftests/fabric/verbs_peer_test)

# Guests

JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
KERNELS = $(or $(K),6.1 6.12)
NEEDS ?= lib tools

# An arm64 guest finds these builds in place of the host's. It has no MPI.
ARM64 = O=$(O)/arm64 \
	CC="aarch64-linux-gnu-gcc-12 --sysroot=$$($(RIG)/kernel arm64)/system"
for_arm64 = $(patsubst $(O)/%,$(O)/arm64/%,$(filter-out $(MPI_PROGRAMS),$1))

# $(call prepare,KERNELS,GOALS): packages first, since the goals need them.
define prepare
$(Q)$(RIG)/packages build guest $(if $(DEBUG_PICKS),debug)
$(if $(filter arm64,$1),+$(Q)$(MAKE) -s $(JOBS) $(ARM64) $(call for_arm64,$2))
+$(Q)$(MAKE) -s $(JOBS) $(addprefix $(if $(MODULE),kernel-,module-),$1) $2 \
	$(if $(filter fabric/firmware%,$(SUITES)),$(1:%=$(O)/kernel-firmware-%/slow_firmware.ko))
endef

.PHONY: selftests test test-core test-debug test-devices test-local test-arm64
.PHONY: test-mpich test-openmpi5
.PHONY: run run-cluster demo bench lint format
selftests: $(TEST_PROGRAMS) $(MPI_PROGRAMS) $(UAPI_BINDING)

ALL_KERNELS := 6.1 6.12 debug 5.10 newest arm64

$(ALL_KERNELS:%=kernel-%): kernel-%:
	$(Q)$(RIG)/kernel $* >/dev/null

# Line tables are enough to decode a splat, and BTF would need pahole.
GUEST_KBUILD := -s KCFLAGS=-g1 CONFIG_DEBUG_INFO_BTF_MODULES= OFA_DIR=

$(ALL_KERNELS:%=module-%): module-%: kernel-%
	@echo "  MODULE  for $*"
	$(Q)$(MAKE) module KDIR=$(FIDFD_CACHE)/kernels/$*/build \
		KBUILD_ARGS='$(GUEST_KBUILD) $(if $(filter debug,$*),FIDFD_DEBUG=1)'

# What the guest's command "slow-firmware" loads. Kbuild knows when it is stale.
$(O)/kernel-firmware-%/slow_firmware.ko: kernel-%
	$(Q)mkdir -p $(@D)
	$(Q)cp -sf $(CURDIR)/selftests/firmware/* $(@D)
	$(Q)flock $(@D) $(MAKE) -C $(FIDFD_CACHE)/kernels/$*/build M=$(@D) $(GUEST_KBUILD) modules

CHECKED_DIR = $(O)/kernel-checked-$(firstword $(KERNELS))

module-checked: kernel-$(firstword $(KERNELS))
	@echo "  MODULE  for $(firstword $(KERNELS)), with its checks"
	$(Q)$(MAKE) module KDIR=$(FIDFD_CACHE)/kernels/$(firstword $(KERNELS))/build \
		MODULE_DIR=$(CHECKED_DIR) KBUILD_ARGS='$(GUEST_KBUILD) FIDFD_DEBUG=1'

# These spend minutes in waiting for time-outs. A whole "test" gives each to one kernel.
ONCE := fabric/outage robust/failover
# What also runs on siw, and on rxe held to the limits of real adapters.
DATA_PATH := $(addprefix fabric/,msg cm rdm rma atomic buffer load unexpected)
DATA_PATH += robust/hardware
# What runs with the checked module and its knobs, on rxe and on siw.
CHECKED := stress/cuts fabric/pinned fabric/verbs fabric/verbs_peer
# What those two guests then run on pinned regions.
PINNED_SUITES := fabric/rma stress/cuts
# What runs with no device. Two guests take these in turn, so neighbours should be
# about equally long. A whole "test" runs the first ones nowhere else.
NO_DEVICE_ONLY := mpi/one_node ops/no_device
NO_DEVICE := $(NO_DEVICE_ONLY)
NO_DEVICE += $(addprefix fabric/,load order model monitor msg fault access unexpected)
NO_DEVICE += $(addprefix fabric/,cache atomic scalable cm rma full_queue match rdm_failure)
NO_DEVICE += $(addprefix fabric/,trigger multi_recv shared_context rdm dgram buffer dgram_peer fork)
NO_DEVICE += robust/ioctl_fuzz robust/isolation
DEVICE_RUNS = CHECKED_MODULE=$(CHECKED_DIR)/fidfd.ko \
	DEVICE_PICKS="$(call picks,$(or $(T),$(DATA_PATH)))" \
	CHECKED_PICKS="$(CHECKED_PICKS)" PINNED_PICKS="$(PINNED_PICKS)" \
	NO_DEVICE_PICKS="$(NO_DEVICE_PICKS)"
PINNED_PICKS = $(if $(CHECKED_PICKS),$(call picks,$(PINNED_SUITES)))
WHOLE = $(if $(T)$(K)$(DEV)$(LOCAL)$(MODULE),,1)

test-devices: PICKS = $(call picks,$(or $(T),$(DATA_PATH)))
test-devices: CHECKED_PICKS = $(if $(T),,$(call picks,$(CHECKED)))
test-devices: NO_DEVICE_PICKS = $(if $(T),,$(call picks,$(NO_DEVICE)))
test-devices:
	$(call prepare,$(lastword $(KERNELS)),module-checked $(SUITE_NEEDS))
	$(Q)$(DEVICE_RUNS) $(RIG)/run-tests "$(KERNELS)"

# What "test" also runs on the debug kernel: the code that frees, pins and locks
# the most, and a short stress run. Two guests take these in turn, so neighbours
# should be about equally long. A name that matches no suite is an error.
CORE := fabric/msg fabric/rma
CORE += fabric/rdm fabric/cm
CORE += stress/quarantine fabric/model
CORE += stress/kill stress/failnth
CORE += stress/node uapi/cq
CORE += robust/ioctl_fuzz robust/frame_fuzz
CORE += robust/kunit stress/cuts
CORE += fabric/verbs
# They then take these on pinned regions,
PINNED_CORE := stress/node
# and these on the local transport.
LOCAL_CORE := fabric/rma fabric/model
LOCAL_CORE += robust/ioctl_fuzz stress/kill:either_side_is_killed
after_core = $(if $(DEBUG_PICKS),$(if $(T)$(LEFT_OUT),,$(call picks,$1)))
DEBUG_PINNED_PICKS = $(call after_core,$(PINNED_CORE))
DEBUG_LOCAL_PICKS = $(call after_core,$(LOCAL_CORE))
DEBUG_RUNS = DEBUG_PICKS="$(DEBUG_PICKS)" DEBUG_PINNED_PICKS="$(DEBUG_PINNED_PICKS)" \
	DEBUG_LOCAL_PICKS="$(DEBUG_LOCAL_PICKS)" \
	DEBUG_SIZES="kills=20 removals=2 stride=23 rounds=1 cuts=150"

test-core: PICKS =
test-core: DEBUG_PICKS = $(call picks,$(or $(T),$(filter-out $(LEFT_OUT),$(CORE))))
test-core:
	$(call prepare,debug,$(SUITE_NEEDS))
	$(Q)$(DEBUG_RUNS) $(RIG)/run-tests debug

test: DEBUG_PICKS = $(if $(WHOLE),$(call picks,$(CORE)))
test: export ONCE_PICKS = $(if $(WHOLE),$(call picks,$(ONCE)))
test: CHECKED_PICKS = $(if $(WHOLE),$(call picks,$(CHECKED)))
test: NO_DEVICE_PICKS = $(if $(WHOLE),$(call picks,$(NO_DEVICE)))
test-debug: override K := debug
test-debug: export TIMEOUT ?= 7200
test test-debug:
	$(call prepare,$(KERNELS),$(SUITE_NEEDS) $(if $(WHOLE),module-checked))
	$(Q)$(if $(WHOLE),$(DEVICE_RUNS) $(DEBUG_RUNS)) $(RIG)/run-tests "$(KERNELS)" $(PICKS)

ARM64_SUITES := $(addprefix fabric/,model order match cq eq cntr mr cache fault fork bulk)
ARM64_SUITES += $(addprefix fabric/,dgram local local_copy pinned verbs trigger)
ARM64_PAIRED := cluster/local cluster/vanish cluster/verbs

# The data path on arm64 with 16 KiB pages, and then between that and x86-64.
test-arm64:
	$(Q)$(MAKE) test K=arm64 T='uapi $(DATA_PATH) $(ARM64_SUITES)'
	$(Q)$(MAKE) test K='arm64 6.12' T='$(ARM64_PAIRED)'

test-local:
	$(Q)$(MAKE) -s $(JOBS) lib $(SUITE_NEEDS)
	$(Q)$(RIG)/run-tests local $(PICKS)

test-mpich: MPI_DIR = $(MPICH_DIR)
test-openmpi5: MPI_DIR = $(OPENMPI5_DIR)
test-mpich test-openmpi5: test-%:
	$(call prepare,$(KERNELS),lib tools $(call mpi_programs,$(MPI_DIR)))
	$(Q)$(RIG)/cluster $* $(firstword $(KERNELS)) $(lastword $(KERNELS)) \
		"MPI_DIR=$(MPI_DIR) selftests/cluster/mpi_test.sh"
	$(Q)DEV=none $(RIG)/boot $*-one-node $(lastword $(KERNELS)) \
		"MPI_DIR=$(MPI_DIR) selftests/mpi/one_node_test.sh"

# These show the product as it is installed, with the local transport on.
run run-cluster demo: export LOCAL ?= 1

run:
	$(if $(CMD),,$(error say what to run with CMD='shell command'))
	$(call prepare,$(lastword $(KERNELS)),$(NEEDS))
	$(Q)$(RIG)/boot run-$(lastword $(KERNELS)) $(lastword $(KERNELS)) "$$CMD"

run-cluster:
	$(if $(CMD),,$(error say what to run with CMD='shell command'))
	$(call prepare,$(KERNELS),$(NEEDS))
	$(Q)$(RIG)/cluster run $(firstword $(KERNELS)) $(lastword $(KERNELS)) "$$CMD"

demo:
	$(call prepare,$(KERNELS),$(NEEDS) $(MPI_PROGRAMS))
	$(Q)$(RIG)/cluster demo $(firstword $(KERNELS)) $(lastword $(KERNELS)) \
		"demo $(DEMO_PROVIDER)"

bench:
	$(call prepare,$(KERNELS),lib $(BENCH) $(MPI_BENCH))
	$(Q)set -e; for k in $(KERNELS); do \
		ICOUNT=1 $(RIG)/boot bench-$$k $$k \
			"tools/bench/run $(foreach a,$(value ARGS),'$a')"; \
	done

include selftests/robust/Makefile

lint:
	$(Q)$(RIG)/packages build guest lint
	+$(Q)$(RIG)/lint

format:
	$(Q)$(RIG)/packages clang-format
	$(Q)clang-format -i $(or $(FILES),$$($(RIG)/lint --list))
