# `make install`, `install-library`, `uninstall`, `dist`, `deb` and `rpm`. docs/install.md describes
# the variables.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
# mount(8) looks for its helpers in /sbin alone, which on most systems is a link.
HELPERDIR ?= $(realpath /sbin)
DISTDIR ?= $(BUILD)

PACKAGING := install install-library uninstall dist deb rpm

.PHONY: $(PACKAGING)

# The environment carries any path whole, whatever characters it has.
$(foreach name,VERSION UCX BUILD DESTDIR PREFIX BINDIR LIBDIR HELPERDIR DISTDIR, \
	$(eval $(PACKAGING) tarball: export $(name) := $$($(name))))

install: all
	@tools/packaging/install add

install-library: library
	@tools/packaging/install add-library

uninstall:
	@tools/packaging/install remove

dist:
	@tools/packaging/dist

deb: all
	@tools/packaging/deb

rpm: dist
	@tools/packaging/rpm $(RPMFLAGS)
