# These tests run on a fake clock, which replaces clock_gettime() and so is in no archive.
$(addprefix $(BUILD)/tests/unit/,io leases locks pacing shares shortcuts): \
	$(BUILD)/tests/unit/fakes/clock.o
$(addprefix $(BUILD)/tests/unit/,io shortcuts): $(BUILD)/tests/unit/fakes/peer.o
$(addprefix $(BUILD)/tests/unit/,io leases locks pacing shares shortcuts): \
	TEST_LIBS += $(CORE) $(LIBS)
