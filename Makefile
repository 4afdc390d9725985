# Builds $(BUILD)/dmafs and its libraries. Honours CC, CPPFLAGS, CFLAGS, LDFLAGS, PREFIX and DESTDIR.

VERSION := 0.2.0
BUILD ?= build
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config

# libfabric is loaded on first use, so only its headers are needed here.
LIBRARY_LINKED := jansson libevent_core openssl
LINKED := fuse3 $(LIBRARY_LINKED)
PACKAGES := $(LINKED) libfabric

# So is UCX, which is optional: `make UCX=no` leaves it out even where it is found.
UCX ?= $(shell $(PKG_CONFIG) --atleast-version=1.13 ucx && echo yes || echo no)
ifeq ($(UCX),yes)
PACKAGES += ucx
# fabric/transport/ucx/replies.c says why.
EXPORTS := -Wl,--dynamic-list=fabric/transport/ucx/exports.list
LEFT_OUT := fabric/transport/ucx/absent.c
else
LEFT_OUT := $(filter-out %/absent.c,$(wildcard fabric/transport/ucx/*.c))
endif

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wpointer-arith -Wundef -Wwrite-strings \
	-Wstrict-prototypes -Wmissing-prototypes
# One at a time, because the library builds without some of them.
PACKAGE_CFLAGS := $(foreach name,$(PACKAGES),$(shell $(PKG_CONFIG) --silence-errors --cflags $(name)))
ALL_CPPFLAGS = -I. -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DDMAFS_VERSION='"$(VERSION)"' \
	$(PACKAGE_CFLAGS) $(CPPFLAGS)
ALL_CFLAGS = -std=gnu11 -pthread -fPIC -fno-semantic-interposition $(WARNINGS) $(CFLAGS)
LIBS := $(shell $(PKG_CONFIG) --silence-errors --libs $(LINKED)) -ldl -lm $(EXPORTS)

CORE_SOURCES := $(filter-out $(LEFT_OUT), \
	$(wildcard fabric/*/*.c fabric/transport/*/*.c config/*.c fs/*.c))
TOOL_SOURCES := $(filter-out tools/examples/%,$(wildcard tools/*.c tools/*/*.c))
CORE := $(BUILD)/core.a
SONAME := libdmafs.so.0
LIBRARY := $(BUILD)/libdmafs.so.$(VERSION)

.PHONY: all library clean packages library-packages
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/dmafs library

# It does not need libfuse.
library: $(BUILD)/libdmafs.so

$(BUILD)/dmafs: $(TOOL_SOURCES:%.c=$(BUILD)/%.o) $(CORE)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

# nodelete: its threads, and libfabric's, may outlast a dlclose().
$(LIBRARY): $(patsubst %.c,$(BUILD)/%.o,$(filter fabric/%,$(CORE_SOURCES))) fabric/library/exports.map
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -shared -o $@ $(filter %.o,$^) -Wl,-soname,$(SONAME) \
		-Wl,--version-script=$(filter %.map,$^) -Wl,-z,nodelete \
		$(shell $(PKG_CONFIG) --libs $(LIBRARY_LINKED)) -ldl -lm

$(BUILD)/libdmafs.so: $(LIBRARY)
	ln -sf $(<F) $(@D)/$(SONAME)
	ln -sf $(SONAME) $@

$(CORE): $(CORE_SOURCES:%.c=$(BUILD)/%.o)
	$(RM) $@
	$(AR) qcs $@ $^

define compile
@mkdir -p $(@D)
$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<
endef

$(BUILD)/fabric/%.o: fabric/%.c Makefile | library-packages
	$(compile)

$(BUILD)/%.o: %.c Makefile | packages
	$(compile)

lacking = $(shell CC='$(CC)' CPPFLAGS='$(CPPFLAGS)' PKG_CONFIG='$(PKG_CONFIG)' tools/prerequisites $1)
stop_if = $(if $1,$(error $1))

library-packages:
	@:$(call stop_if,$(call lacking,library))

packages:
	@:$(call stop_if,$(call lacking,program))

clean:
	$(RM) -r $(BUILD)

include preload/preload.mk $(wildcard tools/*/*.mk tests/*.mk tests/*/*.mk)
-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
