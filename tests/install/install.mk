# `make check-fresh` runs the README's commands in a new Debian. It takes too long for CI.

.PHONY: check-fresh

check-fresh: dist
	CHECK='$(CHECK)' tests/install/fresh-root "$(DISTDIR)/dmafs-$(VERSION).tar.gz"

tidy/tests/install/owner.c: ALL_CPPFLAGS += -Ifabric/include

# `make check-tarball` tests the tarball on this machine. `make check-debian-11` runs it in a
# Debian 11, also on that release's own kernel in the emulated machine, and compiles there too.

TARBALL = $(abspath $(DISTDIR))/dmafs-$(VERSION)-linux-x86_64.tar.gz
DEBIAN_11 := $(abspath $(BUILD))-debian-11
DEBIAN_11_TESTS = env BUILD=$(BUILD) CI="$$CI" TARBALL=$(TARBALL) DEBIAN_11=$(DEBIAN_11)/bare \
	DEBIAN_11_DEVELOPMENT=$(DEBIAN_11)/development SITE_LIBFABRIC=$(DEBIAN_11)/site

.PHONY: check-tarball check-debian-11

check-tarball: tarball all $(BUILD)/tests/src/reaper
	BUILD=$(BUILD) TARBALL=$(TARBALL) tests/check install/tarball-shadows-nothing

# fusermount3 does not link the libfuse that its package asks for.
$(BUILD)-debian-11/installed: tests/install/debian-root
	tests/install/debian-root bullseye $(DEBIAN_11)/bare fuse3
	$(RM) -r $(DEBIAN_11)/development
	cp -a $(DEBIAN_11)/bare $(DEBIAN_11)/development
	chroot $(DEBIAN_11)/development apt-get -qq install --no-install-recommends gcc libc6-dev make \
		pkg-config $(patsubst %,lib%-dev,event fabric fuse3 jansson ssl) uthash-dev >$(DEBIAN_11)/log 2>&1
	chroot $(DEBIAN_11)/bare dpkg --force-depends --remove libfuse3-3 >>$(DEBIAN_11)/log 2>&1
	chroot $(DEBIAN_11)/bare useradd --create-home --uid 1000 tester
	ln -s ../proc/self/mounts $(DEBIAN_11)/bare/etc/mtab
	tools/packaging/conda $(DEBIAN_11)/site libfabric=1.15
	touch $@

check-debian-11: tarball all $(BUILD)/tests/src/reaper $(BUILD)-debian-11/installed
	$(DEBIAN_11_TESTS) tests/check install/tarball-on-debian-11 install/builds-on-debian-11
	ROCE_VM_SUITE=bullseye tests/roce-vm $(DEBIAN_11_TESTS) CHECK_TIME_SCALE=3 \
		tests/check install/tarball-on-debian-11
