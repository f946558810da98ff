# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Included by the top-level Makefile. Programs are linked into $(O)/bin.

EXAMPLES := $(patsubst tools/examples/%.c,$(O)/bin/%,$(wildcard tools/examples/*.c))
BENCH := $(if $(wildcard tools/bench/*.c),$(O)/bin/fidfd-bench)
COMMAND := $(if $(wildcard tools/fidfd/*.c),$(O)/bin/fidfd)

.PHONY: tools command
command: $(COMMAND)
tools: $(EXAMPLES) $(BENCH) $(COMMAND)

$(EXAMPLES): $(O)/bin/%: $(O)/tools/examples/%.o
	$(call link,-lfabric)

$(O)/bin/fidfd-bench: $(call objects,tools/bench/*.c tools/common/*.c)
	$(call link,-lfabric -lm)

# Not part of "tools", so that building those needs no MPI.
MPI_BENCH := $(O)/bin/fidfd-overlap $(O)/bin/fidfd-mpi-pingpong
$(O)/bin/fidfd-overlap: tools/bench/mpi/overlap.c
$(O)/bin/fidfd-mpi-pingpong: tools/bench/mpi/pingpong.c
$(MPI_BENCH): $(O)/tools/bench/fdinfo.o
	$(call announce,MPICC)
	$(Q)$(MPICC) $(WARNINGS) $(CFLAGS) -o $@ $^

# A file that changes when LIBDIR does.
$(O)/tools/libdir: FORCE
	$(Q)mkdir -p $(@D)
	$(Q)echo '$(LIBDIR)' | cmp -s - $@ || echo '$(LIBDIR)' >$@

$(call objects,tools/fidfd/*.c): Kbuild
$(O)/tools/fidfd/environment.o: $(O)/tools/libdir
$(O)/tools/fidfd/%.o: LOCAL_FLAGS = -DFIDFD_VERSION='"$(VERSION)"' \
	-DFIDFD_PROVIDER_DIR='"$(LIBDIR)/libfabric"'
$(O)/bin/fidfd: $(call objects,tools/fidfd/*.c tools/common/*.c)
	$(call link,-lmnl -ldl)
