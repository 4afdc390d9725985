# `make check-verbs` runs tests over verbs, on the Soft-RoCE card of an emulated machine.
# CHECK='-g verbs data/length' picks others.

# Emulation is slow, so a few tests stand for their groups.
VERBS_TESTS := verbs/auto-picks-verbs verbs/reads-are-one-sided verbs/freed-pool-memory-is-zero \
	verbs/card-refuses-a-reader data/two-mounts cli/read-only faults/restart-gives-estale \
	verbs/library-hears-of-a-write verbs/library-leaves-mpi-alone verbs/examples-need-no-variable \
	verbs/readme-on-two-hosts verbs/unpinnable-files-are-served coherence/no-faults \
	coherence/shared-mappings-need-no-option verbs/run-goes-direct verbs/volume-round-trip \
	verbs/two-cards-carry-data
VERBS_TIME_SCALE ?= 10

.PHONY: check-verbs

# It links both libraries, as a program that uses MPI does.
VERBS_NEIGHBOUR := $(BUILD)/tests/verbs/neighbour
$(VERBS_NEIGHBOUR): %: %.o $(BUILD)/libdmafs.so
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $< -L$(BUILD) -ldmafs -Wl,-rpath,'$$ORIGIN/../..' \
		$(shell $(PKG_CONFIG) --libs libfabric)

test-programs check-verbs: $(VERBS_NEIGHBOUR)

check-verbs: all examples releases $(TEST_HELPERS)
	ROCE_VM_TIMEOUT=$$(($(VERBS_TIME_SCALE) * 150)) ROCE_VM_MEMORY=4096 \
		tests/roce-vm env BUILD=$(BUILD) CI="$$CI" \
		CHECK_TIME_SCALE=$(VERBS_TIME_SCALE) \
		CHECK_OPTIONS=provider=verbs,timeout=$(VERBS_TIME_SCALE)0s \
		tests/check $(or $(CHECK),$(VERBS_TESTS))
