# `make bench BENCH_FLAGS=--help` lists the flags.

.PHONY: bench

bench: $(BUILD)/dmafs $(BUILD)/tests/bench/raw
	@python3 -B tests/bench/main.py --build $(BUILD) $(BENCH_FLAGS)

# The baseline shares no code with the product.
$(BUILD)/tests/bench/raw: $(BUILD)/tests/bench/raw.o $(BUILD)/tests/bench/raw_endpoint.o
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(shell $(PKG_CONFIG) --libs libfabric)
