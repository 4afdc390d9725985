# Links counter.c, which catches what dmafs leaks through libfabric, into every program and library
# of a build with AddressSanitizer. In any build it is linked into the program that tests it.

LEAK_COUNTER := $(BUILD)/tests/leaks/counter.o
LEAK_COUNTER_FLAGS := -Wl,--wrap=ofi_load
LEAKER := $(BUILD)/tests/leaks/leaker

ifneq ($(findstring address,$(filter -fsanitize=%,$(CFLAGS))),)
$(CORE) $(LIBRARY): $(LEAK_COUNTER)
override LDFLAGS += $(LEAK_COUNTER_FLAGS)
endif

$(LEAKER): %: %.o $(LEAK_COUNTER) $(CORE)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) $(LEAK_COUNTER_FLAGS) -o $@ $^ $(LIBS)

test-programs check-shell: $(LEAKER)
