# The examples use no code of dmafs, and link libfabric as any program would.

EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(wildcard tools/examples/*.c))

.PHONY: examples
examples: $(EXAMPLES)

$(EXAMPLES): %: %.o
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(shell $(PKG_CONFIG) --libs libfabric)

test-programs check-shell: examples
