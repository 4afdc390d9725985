# `make tarball` packs a build that runs from any folder, on any x86-64 Linux with glibc 2.28.

# OpenSSL 3.5 has long-term support. libfuse 3.10 works with any fusermount3, which later ones do not.
TARBALL_LIBRARIES := libfuse=3.10 openssl=3.5 libevent=2.1 jansson=2
# Of libfabric, only the headers are used. The oldest ones give a program that loads any version.
TARBALL_TOOLS := gcc_linux-64=12 'patchelf>=0.19' libfabric=1.15
TARBALL_BUILD := $(BUILD)-tarball
TARBALL_PREFIX := $(abspath $(BUILD))-tarball-conda

.PHONY: tarball

# libfuse looks for fusermount3, and OpenSSL for its settings, under the prefix that they were
# installed for. In the copies that are shipped that is /usr, where no other user can put a file.
$(BUILD)-tarball-conda/make: tools/packaging/tarball.mk tools/packaging/toolchain
	$(RM) -r $(TARBALL_BUILD)
	tools/packaging/toolchain $(TARBALL_PREFIX) $(TARBALL_TOOLS) $(TARBALL_LIBRARIES)
	tools/packaging/conda $(TARBALL_PREFIX)/bundled --relocate-prefix /usr --no-deps $(TARBALL_LIBRARIES)

tarball: $(BUILD)-tarball-conda/make
	+$< BUILD=$(TARBALL_BUILD) UCX=no CFLAGS='-O2 -fstack-protector-strong' all
	@BUILD=$(TARBALL_BUILD) TOOLCHAIN=$(<D) BUNDLED=$(<D)/bundled tools/packaging/tarball
