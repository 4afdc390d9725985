# `make check-lanes` runs the suite with four lanes in every peer, mount and client.
# `make check-lanes-threads` runs that and the group `lanes` under ThreadSanitizer.

# These use other builds, or count ports, descriptors, pinned memory or the lines of a status file.
# Doctor's test plants a fault in transfers of one size, which lanes cut otherwise.
LANES_LEFT_OUT := compat install harness leaks lanes scale strict structure ucx access/data-ports \
	cli/doctor-full-finds-faults cli/info-form cli/info-snapshot cli/top \
	faults/closing-needs-no-descriptor faults/half-made-connection-harms-nothing \
	faults/peer-out-of-descriptors reload/pool-needs-memlock status/three-files-agree
LANES_TESTS = $(addprefix -x ,$(LANES_LEFT_OUT))

.PHONY: check-lanes check-lanes-threads

check-lanes: test-programs releases
	CHECK_OPTIONS=lanes=4 BUILD=$(BUILD) tests/check $(or $(CHECK),$(LANES_TESTS))

# On tcp, lanes copy the served bytes inside libfabric, in an order that only the clients know.
check-lanes-threads: export TSAN_OPTIONS = ignore_noninstrumented_modules=1
check-lanes-threads: THREADED = $(BUILD)-threads
check-lanes-threads:
	$(MAKE) BUILD=$(THREADED) CFLAGS='-O1 -g -fsanitize=thread' test-programs
	BUILD=$(THREADED) CHECK_TIME_SCALE=2 tests/check -g lanes
	CHECK_OPTIONS=lanes=4 BUILD=$(THREADED) CHECK_TIME_SCALE=2 tests/check \
		$(or $(CHECK),$(LANES_TESTS))
