# `make check-versions` builds with -Werror for libfabric 2.6 and libfuse 3.18 from conda-forge. It
# runs a selection of tests on that build, and has it talk to the ordinary one. That libfabric package
# has no headers, so the build takes the system's.

VERSIONS_PACKAGES := libfabric=2.6 libfuse3=3.18
# These meet each part of both libraries. CHECK='-g quick -x cli/auto-unmount' runs more.
VERSIONS_TESTS := -g versions -x versions/tcp-talks-to-the-oldest -g regions \
	data/two-mounts data/length data/provider-rxm \
	pool/exerciser pool/rename tools/python-mmap locks/waiting access/raw-writes-need-the-right \
	faults/restart-gives-estale faults/shrunk-file-gives-errors faults/waiting-caller-can-be-killed \
	faults/late-write-never-lands faults/half-made-connection-harms-nothing
# Outside $(BUILD), where whatever ends in .d is taken for a makefile.
VERSIONS_BUILD := $(BUILD)-versions
VERSIONS_PREFIX := $(abspath $(BUILD))-conda

.PHONY: check-versions versions-programs

$(BUILD)-conda/installed: tests/versions/versions.mk
	$(RM) -r $(VERSIONS_BUILD)
	tools/packaging/conda $(VERSIONS_PREFIX) $(VERSIONS_PACKAGES)
	printf '%s\n' 'libdir=$(VERSIONS_PREFIX)/lib' 'Name: libfabric' 'Description: without headers' \
		'Version: 2.6' 'Libs: -L$${libdir} -l:libfabric.so.1' >$(VERSIONS_PREFIX)/lib/pkgconfig/libfabric.pc
	touch $@

# dlopen follows the program's run path too, so the tests' other tools keep the system's libraries.
VERSIONS_PATH := PKG_CONFIG_PATH=$(VERSIONS_PREFIX)/lib/pkgconfig
VERSIONS_MAKE = $(VERSIONS_PATH) $(MAKE) BUILD=$(VERSIONS_BUILD) \
	CFLAGS='-O1 -Werror' LDFLAGS=-Wl,--enable-new-dtags,-rpath,$(VERSIONS_PREFIX)/lib

versions-programs: $(BUILD)-conda/installed
	+$(VERSIONS_MAKE) test-programs

# With auto_unmount, libfuse 3.18 needs its own fusermount3, which the package cannot make setuid.
check-versions: all versions-programs
	$(VERSIONS_PATH) BUILD=$(VERSIONS_BUILD) OLD_DMAFS=$(abspath $(BUILD)/dmafs) \
		tests/check $(or $(CHECK),$(VERSIONS_TESTS))
