# These tests run on a fake clock, which replaces clock_gettime() and so is in no archive.
$(addprefix $(BUILD)/tests/unit/,io leases locks pacing shares): $(BUILD)/tests/unit/fakes/clock.o
$(BUILD)/tests/unit/io: $(BUILD)/tests/unit/fakes/peer.o
$(addprefix $(BUILD)/tests/unit/,io leases locks pacing shares): TEST_LIBS += $(CORE) $(LIBS)
