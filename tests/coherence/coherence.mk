STALE_LIBRARY := $(BUILD)/tests/coherence/stale.so

$(STALE_LIBRARY): $(BUILD)/tests/coherence/stale.o
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -shared -o $@ $^ -ldl

test-programs check-shell: $(STALE_LIBRARY)

# The checker has a released mount among its clients.
check check-shell: $(if $(findstring coherence,$(CHECK)),releases)
