# `make check-oldest` builds with -Werror against the oldest of everything that dmafs supports, from
# conda-forge, and runs a selection of tests on that build. `make check-oldest-all` runs the suite.

OLDEST_PACKAGES := gcc_linux-64=8 libfuse=3.10 openssl=1.1.1 libfabric=1.15 libevent jansson
OLDEST_TESTS := data/two-mounts data/length data/provider-rxm pool/exerciser pool/rename \
	tools/python-mmap locks/waiting cli/auto-unmount library/transfers \
	versions/requests-come-in-parallel versions/tcp-talks-to-the-oldest \
	access/raw-writes-need-the-right faults/restart-gives-estale faults/late-write-never-lands
# What cannot run on this build:
#   install       its packages would need conda-forge's libraries
#   compat        release 0.1.0 does not build against them
#   ucx           Debian's UCX and conda-forge's libfabric need different copies of libibverbs
#   reload/peers  on 1.15 its region is on rxm, and a reload cannot add such a region
OLDEST_SUITE := -x install -x compat -x ucx -x reload/peers
OLDEST_BUILD := $(BUILD)-oldest
OLDEST_PREFIX := $(abspath $(BUILD))-oldest-conda
# The strict double moves its models' data with a provider that 1.15 lacks, so it keeps the system's.
OLDEST_MAKE = $(OLDEST_PREFIX)/make BUILD=$(OLDEST_BUILD) CFLAGS='-O1 -Werror' \
	REAL_LIBFABRIC=$(REAL_LIBFABRIC)
OLDEST_CHECK := PKG_CONFIG_PATH=$(OLDEST_PREFIX)/lib/pkgconfig BUILD=$(OLDEST_BUILD) \
	NEWER_DMAFS=$(abspath $(BUILD)/dmafs) tests/check

.PHONY: check-oldest check-oldest-all oldest-programs

$(BUILD)-oldest-conda/make: tests/versions/oldest.mk tools/packaging/toolchain
	$(RM) -r $(OLDEST_BUILD)
	tools/packaging/toolchain $(OLDEST_PREFIX) $(OLDEST_PACKAGES)

oldest-programs: $(BUILD)-oldest-conda/make
	+$(OLDEST_MAKE) test-programs

check-oldest: all oldest-programs
	$(OLDEST_CHECK) $(or $(CHECK),$(OLDEST_TESTS))

check-oldest-all: all oldest-programs
	+$(OLDEST_MAKE) check-unit
	$(OLDEST_CHECK) $(OLDEST_SUITE)
