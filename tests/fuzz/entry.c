#include "tests/fuzz/target.h"

/* The linker makes this another name for one target. */
fuzz_target fuzz_chosen;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_chosen(data, size);
	return 0;
}
