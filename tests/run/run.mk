# `make check-run` runs other groups' tests wholly under `dmafs run`, and then large programs.

# Those that are left out are about the mount's own transfers: its slots, and that a lock waits for
# the write of a killed caller. A direct write is fenced instead: run/stalled-writer-lands-nothing.
RUN_TESTS := -g data -g tools -g locks -g faults pool/exerciser -x data/writers-go-in-parallel \
	-x faults/killed-caller-is-not-overtaken

.PHONY: check-run

check-run: all $(TEST_HELPERS)
	BUILD=$(BUILD) tests/run/whole-groups $(or $(CHECK),$(RUN_TESTS))
	BUILD=$(BUILD) tests/check -g programs
