# Each tests/unit/*.c is a cmocka program, and each tests/src/*.c a program that shell tests run.
# Both kinds may use the product's code and tests/lib/*.c.

UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*.c))
TEST_HELPERS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/src/*.c))
TEST_LIBRARY := $(BUILD)/tests/lib.a

.PHONY: test-programs check check-unit check-shell lint lint-format lint-tidy lint-shell lint-python

$(TEST_LIBRARY): $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/lib/*.c))
	@mkdir -p $(@D)
	$(RM) $@
	$(AR) qcs $@ $^

$(UNIT_TESTS): TEST_LIBS = $(shell $(PKG_CONFIG) --libs cmocka)
$(UNIT_TESTS) $(TEST_HELPERS): %: %.o $(TEST_LIBRARY) $(CORE)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS) $(TEST_LIBS)

test-programs: all $(UNIT_TESTS) $(TEST_HELPERS)

# CHECK holds arguments for tests/check, as in `make check CHECK="-g quick"`.
RUN_SHELL_TESTS = BUILD=$(BUILD) tests/check $(CHECK)

check: test-programs check-unit
	$(RUN_SHELL_TESTS)

check-shell: all $(TEST_HELPERS)
	$(RUN_SHELL_TESTS)

check-unit: export LSAN_OPTIONS ?= suppressions=$(CURDIR)/tests/common/known-leaks
check-unit: $(UNIT_TESTS)
	@status=0; for test in $^; do echo $$test; timeout 300 $$test || status=1; done; exit $$status

LINT_FOLDERS := $(wildcard .ci config fabric fs preload tests tools)
LINT_C = $(shell find $(LINT_FOLDERS) -name '*.[ch]')
LINT_SHELL = $(shell grep -rlE '^\#(!/bin/(ba)?sh|!/usr/bin/env bash| shellcheck shell=)' $(LINT_FOLDERS))

lint: lint-format lint-tidy lint-shell lint-python

lint-format:
	@clang-format --dry-run --Werror $(LINT_C)

# By default the analyzer spends minutes on the paths through uthash's macros.
ANALYZER_BUDGET := -Xclang -analyzer-config -Xclang max-nodes=10000

# One target a file, so that make -j spreads the work and `make tidy/FILE.c` checks just that one.
lint-tidy: $(addprefix tidy/,$(filter %.c,$(LINT_C)))
tidy/%.c: %.c
	@clang-tidy --quiet $< -- $(ALL_CPPFLAGS) -std=gnu11 $(WARNINGS) -fno-caret-diagnostics \
		$(ANALYZER_BUDGET)

lint-shell:
	@shellcheck $(LINT_SHELL)

# Debian 12 has no ruff. The versions are fixed, because each new one brings new rules.
LINT_PREFIX := $(abspath $(BUILD))-lint
LINT_PYTHON = $(sort $(shell find $(LINT_FOLDERS) -name '*.py'; \
	grep -rIlE '^\#!/usr/bin/(env )?python' $(LINT_FOLDERS)))

$(BUILD)-lint/installed: tests/tests.mk
	tools/packaging/conda $(LINT_PREFIX) ruff=0.16 mypy=2.3 numpy types-cffi types-setuptools
	touch $@

lint-python: $(BUILD)-lint/installed
	@$(LINT_PREFIX)/bin/ruff check --quiet --no-cache $(LINT_PYTHON)
	@$(LINT_PREFIX)/bin/mypy --strict --no-error-summary --cache-dir=$(LINT_PREFIX)/cache \
		$(filter-out tests/%,$(LINT_PYTHON))
