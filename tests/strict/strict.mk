# The strict double of libfabric, and the tests' other configurations. `make check-matrix` runs
# them all, and `make check-matrix MATRIX='efa cxi+faults'` some. `make check-strict` is for CI.

STRICT_DOUBLE := $(BUILD)/tests/strict/lib/libfabric.so.1
STRICT_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/strict/double/*.c))
STRICT_BREAKER := $(BUILD)/tests/strict/breaker
REAL_LIBFABRIC = $(shell $(PKG_CONFIG) --variable=libdir libfabric)/libfabric.so.1

.PHONY: check-strict check-matrix

# A sanitizer's runtime that is linked into the program is out of a loaded library's reach.
$(STRICT_DOUBLE) $(STRICT_OBJECTS): ALL_CFLAGS := $(filter-out -fsanitize=%,$(ALL_CFLAGS)) \
	-fPIC -fvisibility=hidden
$(BUILD)/tests/strict/double/library.o tidy/tests/strict/double/library.c: \
	ALL_CPPFLAGS += -DREAL_LIBFABRIC='"$(REAL_LIBFABRIC)"'

$(STRICT_DOUBLE): $(STRICT_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -shared -Wl,-z,defs -o $@ $^ -ldl

$(STRICT_BREAKER): %: %.o $(CORE)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

test-programs check-shell: $(STRICT_DOUBLE) $(STRICT_BREAKER)

check-strict: test-programs
	BUILD=$(BUILD) tests/strict/matrix --short $(MATRIX)

check-matrix: test-programs
	BUILD=$(BUILD) tests/strict/matrix $(MATRIX)
