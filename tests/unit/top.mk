# The table of dmafs top is the program's, and so is not in the archive that other tests link.
$(BUILD)/tests/unit/top: $(addprefix $(BUILD)/tools/,top/rates.o top/table.o common/terminal.o)
$(BUILD)/tests/unit/top: TEST_LIBS += $(CORE)
