# `make wheel` packs the Python package with the tarball's library, for any x86-64 Linux with
# glibc 2.28.

WHEEL_TOOLS := python=3.14 pip setuptools cffi
# An environment that has those.
WHEEL_CONDA ?= $(BUILD)-wheel-conda
WHEEL = $(abspath $(DISTDIR))/dmafs-$(VERSION)-py3-none-manylinux_2_28_x86_64.whl
# pip builds with the tools that are installed, and fetches nothing.
PIP_FLAGS := --quiet --no-cache-dir --no-index --no-deps --no-build-isolation

.PHONY: wheel

$(BUILD)-wheel-conda/installed: tools/python/python.mk
	tools/packaging/conda $(abspath $(@D)) $(WHEEL_TOOLS)
	touch $@

wheel: tarball $(WHEEL_CONDA)/installed
	@DMAFS_TARBALL=$(TARBALL) $(WHEEL_CONDA)/bin/python -m pip wheel $(PIP_FLAGS) \
		--wheel-dir $(DISTDIR) tools/python/
	@echo "Made $(DISTDIR)/$(notdir $(WHEEL))"
