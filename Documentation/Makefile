# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Included by the top-level Makefile. Outside Debian, set KERNEL_DOC to the
# scripts/kernel-doc of a kernel's source or headers.

DOCS := $(O)/docs

.PHONY: htmldocs
htmldocs:
	$(if $(KERNEL_DOC),,$(Q)$(RIG)/packages python3-sphinx perl)
	$(Q)rm -rf $(DOCS)/source
	$(Q)mkdir -p $(DOCS)/source
	$(Q)cp -p $(wildcard $(addprefix Documentation/*.,rst svg py)) tools/examples/*.c \
		uapi/linux/*.h $(DOCS)/source
	$(Q)set -e; kernel_doc=$(or $(KERNEL_DOC),$$($(RIG)/kernel-source 6.12)/scripts/kernel-doc); \
	for header in fidfd fidfd_netlink; do \
		$$kernel_doc -rst -Werror -sphinx-version 3.1 uapi/linux/$$header.h \
			>$(DOCS)/source/$$header.h.txt; \
	done
	$(Q)sphinx-build -q -W --keep-going -D release=$(VERSION) $(DOCS)/source $(DOCS)/html
	@echo "  HTML    $(DOCS)/html/index.html"
