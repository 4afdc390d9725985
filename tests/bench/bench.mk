# `make bench BENCH_FLAGS=--help` lists the flags. `make bench AGAINST=COMMIT` builds that commit,
# and measures today's build beside it instead of beside the rivals. With
# BENCH_FLAGS='--suites compare', that covers only reads, writes, cat and cp.
#
# To profile one job: BENCH_FLAGS='--suites everyday --workloads ls --contenders dmafs --repeats 200'.

.PHONY: bench

BENCH := $(BUILD)/tests/bench
RUN_BENCH = python3 -B tests/bench/main.py --build $(BUILD)

bench: all $(BENCH)/raw $(BENCH)/client $(BENCH)/calls $(if $(AGAINST),,python-programs)
ifdef AGAINST
	@tree=$$($(BUILD_COMMIT) '$(AGAINST)' $(COMMIT_BUILDS) all) || { echo "$$tree" >&2; exit 1; }; \
	$(RUN_BENCH) --against "$$tree/build" --suites compare,compare-client,compare-files \
		--contenders dmafs --rounds 8 --seconds 0.4 $(BENCH_FLAGS)
else
	@$(RUN_BENCH) $(BENCH_FLAGS)
endif

# The baseline shares no code with the product.
$(BENCH)/raw: $(BENCH)/raw.o $(BENCH)/raw_endpoint.o $(BENCH)/driver.o
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(shell $(PKG_CONFIG) --libs libfabric)

$(BENCH)/client: $(BENCH)/client.o $(BENCH)/driver.o $(BUILD)/libdmafs.so
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ -Wl,-rpath,'$$ORIGIN/../..'

$(BENCH)/calls: $(BENCH)/calls.o
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ -ldl
