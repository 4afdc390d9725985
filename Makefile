# Builds $(BUILD)/dmafs. Honours CC, CPPFLAGS, CFLAGS, LDFLAGS, PREFIX and DESTDIR.

VERSION := 0.1.0
PREFIX ?= /usr/local
BUILD ?= build
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config

# libfabric is loaded on first use, so only its headers are needed here.
LINKED := fuse3 inih jansson libevent_core openssl
PACKAGES := $(LINKED) libfabric

# So is UCX, which is optional: `make UCX=no` leaves it out even where it is found.
UCX ?= $(shell $(PKG_CONFIG) --atleast-version=1.13 ucx && echo yes || echo no)
ifeq ($(UCX),yes)
PACKAGES += ucx
# fabric/transport/ucx/replies.c says why.
EXPORTS := -Wl,--export-dynamic-symbol=ucs_socket_send_nb
LEFT_OUT := fabric/transport/ucx/absent.c
else
LEFT_OUT := $(filter-out %/absent.c,$(wildcard fabric/transport/ucx/*.c))
endif

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wpointer-arith -Wundef -Wwrite-strings \
	-Wstrict-prototypes -Wmissing-prototypes
PACKAGE_CFLAGS := $(shell $(PKG_CONFIG) --silence-errors --cflags $(PACKAGES))
ALL_CPPFLAGS = -I. -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DDMAFS_VERSION='"$(VERSION)"' \
	$(PACKAGE_CFLAGS) $(CPPFLAGS)
ALL_CFLAGS = -std=gnu11 -pthread $(WARNINGS) $(CFLAGS)
LIBS := $(shell $(PKG_CONFIG) --silence-errors --libs $(LINKED)) -ldl -lm $(EXPORTS)

CORE_SOURCES := $(filter-out $(LEFT_OUT), \
	$(wildcard fabric/*/*.c fabric/transport/*/*.c config/*.c fs/*.c))
TOOL_SOURCES := $(wildcard tools/*.c)
CORE := $(BUILD)/core.a

.PHONY: all clean install uninstall packages
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/dmafs

$(BUILD)/dmafs: $(TOOL_SOURCES:%.c=$(BUILD)/%.o) $(CORE)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(CORE): $(CORE_SOURCES:%.c=$(BUILD)/%.o)
	$(RM) $@
	$(AR) qcs $@ $^

$(BUILD)/%.o: %.c Makefile | packages
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

packages:
	@$(PKG_CONFIG) --print-errors --exists $(PACKAGES) || \
		{ echo "A library is missing: tools/bootstrap build installs it." >&2; exit 1; }

install: all
	install -D -m 755 $(BUILD)/dmafs "$(DESTDIR)$(PREFIX)/bin/dmafs"

uninstall:
	$(RM) "$(DESTDIR)$(PREFIX)/bin/dmafs"

clean:
	$(RM) -r $(BUILD)

include $(wildcard tools/*/*.mk tests/*.mk tests/*/*.mk)
-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
