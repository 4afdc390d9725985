# Programs for the tests in this folder. `make check-matrix MATRIX=ucx` runs other folders' on UCX.

UCX_CLOSING := $(BUILD)/tests/ucx/closing
WITHOUT_UCX := $(BUILD)/tests/ucx/dmafs-without-ucx

$(UCX_CLOSING): %: %.o $(CORE)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS) $(shell $(PKG_CONFIG) --libs cmocka)

# The linker takes nothing from the archive that it has already.
$(WITHOUT_UCX): $(TOOL_SOURCES:%.c=$(BUILD)/%.o) $(BUILD)/fabric/transport/ucx/absent.o $(CORE)
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(filter-out $(EXPORTS),$(LIBS))

test-programs check-shell: $(UCX_CLOSING) $(WITHOUT_UCX)
