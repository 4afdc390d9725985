# `make check-run` runs other groups' tests wholly under `dmafs run`, and then large programs.

RUN_TESTS := -g data -g tools -g locks -g faults -g pool -g programs

.PHONY: check-run

check-run: all $(TEST_HELPERS)
	BUILD=$(BUILD) tests/run/whole-groups $(or $(CHECK),$(RUN_TESTS))
