# `make check-oldest` builds with -Werror against the oldest of everything that dmafs supports, from
# conda-forge, and runs a selection of tests on that build. `make check-oldest-all` runs the suite.

OLDEST_PACKAGES := gcc_linux-64=8 libfuse=3.10 openssl=1.1.1 libfabric=1.15 libevent jansson
OLDEST_TESTS := data/two-mounts data/length data/provider-rxm pool/exerciser pool/rename \
	tools/python-mmap locks/waiting cli/auto-unmount library/transfers \
	versions/requests-come-in-parallel \
	access/raw-writes-need-the-right faults/restart-gives-estale faults/late-write-never-lands
# Packages of a build that links conda-forge's libraries could not be installed.
OLDEST_SUITE := -x install
OLDEST_BUILD := $(BUILD)-oldest
OLDEST_PREFIX := $(abspath $(BUILD))-oldest-conda
OLDEST_MAKE := $(OLDEST_PREFIX)/make BUILD=$(OLDEST_BUILD) CFLAGS='-O1 -Werror'

.PHONY: check-oldest check-oldest-all oldest-programs

$(OLDEST_PREFIX)/make: tests/versions/oldest.mk tools/packaging/toolchain
	$(RM) -r $(OLDEST_BUILD)
	tools/packaging/toolchain $(@D) $(OLDEST_PACKAGES)

oldest-programs: $(OLDEST_PREFIX)/make
	+$(OLDEST_MAKE) test-programs

check-oldest: oldest-programs
	BUILD=$(OLDEST_BUILD) tests/check $(or $(CHECK),$(OLDEST_TESTS))

check-oldest-all: oldest-programs
	+$(OLDEST_MAKE) check CHECK='$(OLDEST_SUITE)'
