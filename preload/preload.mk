# The two halves of `dmafs run`: see preload/engine.h.

SHIM := $(BUILD)/libdmafs-preload.so
ENGINE := $(BUILD)/libdmafs-engine.so
SHIM_SOURCES := $(wildcard preload/*.c) fabric/base/memory.c
# The engine has no UCX, which patches the process's memory functions as it loads.
ENGINE_SOURCES := $(wildcard preload/engine/*.c) fabric/transport/ucx/absent.c \
	$(filter-out fabric/transport/ucx/%,$(filter fabric/%,$(CORE_SOURCES)))

all: $(SHIM) $(ENGINE)

# Every process pays for what the shim loads, so it takes no sanitizer and no other library.
SHIM_CFLAGS = $(filter-out -fsanitize%,$(ALL_CFLAGS)) -fvisibility=hidden -ftls-model=initial-exec \
	-ffunction-sections
$(BUILD)/shim/%.o: ALL_CFLAGS := $(SHIM_CFLAGS)
$(BUILD)/shim/%.o: %.c Makefile | packages
	$(compile)

$(SHIM): $(SHIM_SOURCES:%.c=$(BUILD)/shim/%.o)
	$(CC) $(SHIM_CFLAGS) $(filter-out -fsanitize%,$(LDFLAGS)) -shared -o $@ $^ -Wl,-soname,$(@F) \
		-Wl,--gc-sections -Wl,-z,nodelete -Wl,-z,now -Wl,-Bsymbolic -ldl

$(ENGINE): $(ENGINE_SOURCES:%.c=$(BUILD)/%.o) preload/engine/exports.map
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -shared -o $@ $(filter %.o,$^) -Wl,--wrap=dlopen \
		-Wl,--version-script=$(filter %.map,$^) $(shell $(PKG_CONFIG) --libs $(LIBRARY_LINKED)) -ldl -lm
