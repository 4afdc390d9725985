# `make install`, `uninstall`, `dist` and `deb`. docs/install.md describes the variables.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
# mount(8) looks for its helpers in /sbin alone, which on most systems is a link.
HELPERDIR ?= $(realpath /sbin)
DISTDIR ?= $(BUILD)

.PHONY: install uninstall dist deb

# The environment carries any path whole, whatever characters it has.
$(foreach name,VERSION UCX BUILD DESTDIR PREFIX BINDIR LIBDIR HELPERDIR DISTDIR, \
	$(eval install uninstall dist deb: export $(name) := $$($(name))))

install: all
	@tools/packaging/install add

uninstall:
	@tools/packaging/install remove

dist:
	@tools/packaging/dist

deb: all
	@tools/packaging/deb
