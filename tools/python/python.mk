# `make wheel` packs the Python package with the tarball's library, for any x86-64 Linux with
# glibc 2.28.

WHEEL_TOOLS := python=3.14 pip setuptools cffi
WHEEL = $(abspath $(DISTDIR))/dmafs-$(VERSION)-py3-none-manylinux_2_28_x86_64.whl
# pip builds with the tools that are installed, and fetches nothing.
PIP_FLAGS := --quiet --no-cache-dir --no-index --no-deps --no-build-isolation

.PHONY: wheel

$(BUILD)-wheel-conda/installed: tools/python/python.mk
	tools/packaging/conda $(abspath $(@D)) $(WHEEL_TOOLS)
	touch $@

wheel: tarball $(BUILD)-wheel-conda/installed
	@DMAFS_TARBALL=$(TARBALL) $(BUILD)-wheel-conda/bin/python -m pip wheel $(PIP_FLAGS) \
		--wheel-dir $(DISTDIR) tools/python/
	@echo "Made $(DISTDIR)/$(notdir $(WHEEL))"
