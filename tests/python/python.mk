# `make check-python` installs a wheel of today's library among the programs that the Python package
# must work with, and runs the group `python` there. `make check-wheel` tests that of `make wheel`.

# The build of torch that has no MKL is half the size. Redis is a rival in `make bench`.
PYTHON_PACKAGES := $(WHEEL_TOOLS) pytest=9 numpy=2 'pytorch-cpu=2.10=cpu_generic*' safetensors=0.7 \
	fsspec=2026.9 pandas=3 pyarrow-core libparquet zarr=3 redis-server redis-py hiredis=3
PYTHON_PREFIX := $(abspath $(BUILD))-python
PYTHON_SOURCES := $(wildcard $(addprefix tools/python/,*.py *.toml dmafs/*.py*))

.PHONY: python-programs check-python check-wheel

$(BUILD)-python/installed: tests/python/python.mk tools/python/python.mk
	tools/packaging/conda $(PYTHON_PREFIX) $(PYTHON_PACKAGES)
	touch $@

$(BUILD)-python/has-dmafs: $(BUILD)-python/installed $(BUILD)/libdmafs.so $(PYTHON_SOURCES)
	$(RM) -r $(@D)/wheels
	+DMAFS_BUILD=$(BUILD) $(@D)/bin/python -m pip wheel $(PIP_FLAGS) --wheel-dir $(@D)/wheels \
		tools/python/
	$(@D)/bin/python -m pip install $(PIP_FLAGS) --force-reinstall --root-user-action=ignore \
		$(@D)/wheels/*.whl
	touch $@

python-programs: $(BUILD)-python/has-dmafs

check-python: all $(BUILD)/tests/src/reaper python-programs
	BUILD=$(BUILD) tests/check $(or $(CHECK),-g python -x python/portable-wheel)

check-wheel: all $(BUILD)/tests/src/reaper wheel
	BUILD=$(BUILD) WHEEL=$(WHEEL) WHEEL_CONDA=$(abspath $(WHEEL_CONDA)) \
		tests/check python/portable-wheel
