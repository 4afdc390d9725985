# faulty-dmafs is the program with the faults of doctor-faults.c planted between its parts.

FAULTY_DMAFS := $(BUILD)/tests/cli/faulty-dmafs
FAULTY_CALLS := endpoint_export endpoint_post endpoint_open endpoint_close area_revoke \
	dmafs_read dmafs_start_write madvise read

$(FAULTY_DMAFS): $(BUILD)/tests/cli/doctor-faults.o $(TOOL_SOURCES:%.c=$(BUILD)/%.o) $(CORE)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS) $(FAULTY_CALLS:%=-Wl,--wrap=%)

test-programs check-shell check-verbs: $(FAULTY_DMAFS)
