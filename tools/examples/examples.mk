# target links libfabric alone, and the others libdmafs alone, as any program would.

EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(wildcard tools/examples/*.c))
FABRIC_EXAMPLE := $(BUILD)/tools/examples/target

.PHONY: examples
examples: $(EXAMPLES)

$(BUILD)/tools/examples/%.o tidy/tools/examples/%.c: ALL_CPPFLAGS += -Ifabric/include

$(FABRIC_EXAMPLE): %: %.o
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(shell $(PKG_CONFIG) --libs libfabric)

$(filter-out $(FABRIC_EXAMPLE),$(EXAMPLES)): %: %.o $(BUILD)/libdmafs.so
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $< -L$(BUILD) -ldmafs -Wl,-rpath,'$$ORIGIN/../..'

test-programs check-shell: examples
