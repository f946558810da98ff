# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Included by the top-level Makefile.

PROVIDER := $(O)/lib/libfidfd-fi.so
PROVIDER_LDFLAGS := -shared -Wl,-z,defs -Wl,--version-script=lib/libfidfd.map

.PHONY: lib
lib: $(PROVIDER)

# libfabric's tables fix the signatures, so many parameters go unused. A cancelled
# thread is unwound from whichever instruction it was at.
$(O)/lib/%.o: LOCAL_FLAGS := -fPIC -fvisibility=hidden -fno-plt -Wno-unused-parameter \
	-fasynchronous-unwind-tables

$(PROVIDER): $(call objects,lib/*.c) lib/libfidfd.map
	$(call link,$(PROVIDER_LDFLAGS) -lfabric)
