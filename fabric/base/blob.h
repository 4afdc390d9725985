#pragma once

#include <stddef.h>
#include <stdint.h>

/* A fabric address or a packed key: bytes that only the transport understands. */
struct blob {
	size_t size;
	uint8_t bytes[2048];
};
