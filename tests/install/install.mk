# `make check-fresh` runs the README's commands in a new Debian. It takes too long for CI.

.PHONY: check-fresh

check-fresh: dist
	CHECK='$(CHECK)' tests/install/fresh-root "$(DISTDIR)/dmafs-$(VERSION).tar.gz"

tidy/tests/install/owner.c: ALL_CPPFLAGS += -Ifabric/include
