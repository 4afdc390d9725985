# `make check-run` runs other groups' tests wholly under `dmafs run`, and then large programs.

.PHONY: check-run

check-run: all $(TEST_HELPERS)
	BUILD=$(BUILD) tests/run/whole-groups $(or $(CHECK),-g data -g tools -g locks -g faults)
	BUILD=$(BUILD) tests/check -g programs
