# `make check-compat` builds each release of tests/compat/releases from the git history, and tests
# today's build against them. `make check` does so too, unless CHECK picks its tests.

# Outside $(BUILD), where whatever ends in .d is taken for a makefile.
COMMIT_BUILDS = $(BUILD)-commits
BUILD_COMMIT = CFLAGS='$(CFLAGS)' tests/build-commit

.PHONY: check-compat releases

# Each release gets $(BUILD)/releases/VERSION: a link to its tree, or a file that says why it has none.
releases:
	+@$(RM) -r $(BUILD)/releases && mkdir -p $(BUILD)/releases && \
	grep '^[^#]' tests/compat/releases | while read -r version commit; do \
		said=$$($(BUILD_COMMIT) $$commit $(COMMIT_BUILDS) all examples); \
		case $$? in \
		0) ln -s "$$said" $(BUILD)/releases/$$version ;; \
		3) echo "$$said" >$(BUILD)/releases/$$version ;; \
		*) exit 1 ;; \
		esac; \
	done

check-compat: all examples $(TEST_HELPERS) releases
	BUILD=$(BUILD) tests/check -g compat

check check-shell: $(if $(CHECK),$(if $(findstring compat,$(CHECK)),releases),releases)

# A tarball or a shallow clone cannot have the history, so there these tests may skip even in CI.
check check-shell check-compat: export CHECK_MAY_SKIP += $(shell \
	[ "$$(git --git-dir=.git rev-parse --is-shallow-repository 2>/dev/null)" = false ] || echo compat)
