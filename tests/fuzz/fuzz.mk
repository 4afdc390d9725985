# `make fuzz` runs each target under libFuzzer, ASan and UBSan for FUZZ_SECONDS, and
# `make fuzz-NAME` runs one. What they learn, and any input that fails, stays in $(BUILD)/fuzz.

FUZZ_SECONDS ?= 600
FUZZ_CC ?= clang
FUZZ_TARGETS := $(notdir $(wildcard tests/fuzz/seeds/*))
FUZZ_CFLAGS := -O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
FUZZ_BUILD := $(BUILD)/fuzz
FUZZERS := $(FUZZ_TARGETS:%=$(BUILD)/%-fuzzer)
FUZZ_OBJECTS := $(patsubst %,$(BUILD)/tests/fuzz/%.o,$(FUZZ_TARGETS) loading)

.PHONY: fuzz fuzz-programs $(FUZZ_TARGETS:%=fuzz-%)

# The unit tests run the same checks, with any compiler.
$(TEST_LIBRARY): $(FUZZ_OBJECTS)

fuzz: $(FUZZ_TARGETS:%=fuzz-%)

$(FUZZ_TARGETS:%=fuzz-%): fuzz-%: fuzz-programs
	@mkdir -p $(FUZZ_BUILD)/corpus/$*
	$(FUZZ_BUILD)/$*-fuzzer -max_total_time=$(FUZZ_SECONDS) -timeout=20 -verbosity=0 \
		-print_final_stats=1 -artifact_prefix=$(FUZZ_BUILD)/$*- \
		$(FUZZ_BUILD)/corpus/$* tests/fuzz/seeds/$*

# Everything needs the fuzzer's instrumentation, so it is a build of its own.
fuzz-programs:
	$(MAKE) BUILD=$(FUZZ_BUILD) CC=$(FUZZ_CC) CFLAGS="$(FUZZ_CFLAGS)" \
		$(FUZZ_TARGETS:%=$(FUZZ_BUILD)/%-fuzzer)

$(FUZZERS): $(BUILD)/%-fuzzer: $(BUILD)/tests/fuzz/entry.o $(FUZZ_OBJECTS) $(CORE)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -fsanitize=fuzzer -Wl,--defsym=fuzz_chosen=fuzz_$* \
		-o $@ $^ $(LIBS)
