# `make bench BENCH_FLAGS=--help` lists the flags.

.PHONY: bench

BENCH := $(BUILD)/tests/bench

bench: $(BUILD)/dmafs $(BENCH)/raw $(BENCH)/client
	@python3 -B tests/bench/main.py --build $(BUILD) $(BENCH_FLAGS)

# The baseline shares no code with the product.
$(BENCH)/raw: $(BENCH)/raw.o $(BENCH)/raw_endpoint.o $(BENCH)/driver.o
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(shell $(PKG_CONFIG) --libs libfabric)

$(BENCH)/client: $(BENCH)/client.o $(BENCH)/driver.o $(BUILD)/libdmafs.so
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ -Wl,-rpath,'$$ORIGIN/../..'
