# `make check-volumes` runs other groups' tests with a volume of three members for every pool,
# through the mount and then under `dmafs run`. `make check-slurm` runs jobs on a real Slurm.

VOLUME_TESTS ?= -g pool -g tools -g locks
# One counts on the page cache, which --eager passes by. For the other, see docs/run.md on capabilities.
NOT_DIRECT := -x pool/cache-open -x pool/xattrs-of-root
SLURM_TESTS := job/example-on-three-nodes job/nothing-outlives-the-job job/checkpoints-outlast-a-node \
	job/a-copy-can-end

.PHONY: check-volumes check-slurm

check-volumes: all $(TEST_HELPERS)
	CHECK_MEMBERS=3 BUILD=$(BUILD) tests/check $(or $(CHECK),$(VOLUME_TESTS))
	CHECK_MEMBERS=3 BUILD=$(BUILD) tests/run/whole-groups $(or $(CHECK),$(VOLUME_TESTS)) \
		$(NOT_DIRECT)

check-slurm: all $(TEST_HELPERS)
	BUILD=$(BUILD) tests/check $(or $(CHECK),$(SLURM_TESTS)) $(SLURM_LEFT_OUT:%=-x %)
