#include "fabric/base/bytes.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <unistd.h>

int random_fill(void *bytes, size_t size)
{
	return getentropy(bytes, size) ? -errno : 0;
}

void hex_encode(char *text, const void *bytes, size_t size)
{
	static const char digits[] = "0123456789ABCDEF";

	for (const uint8_t *at = bytes; size; size--, at++) {
		*text++ = digits[*at >> 4];
		*text++ = digits[*at & 15];
	}
	*text = '\0';
}

ssize_t hex_decode(void *bytes, size_t capacity, const char *text)
{
	size_t size = 0;

	for (; *text; text += 2) {
		int high = OPENSSL_hexchar2int((unsigned char)text[0]);
		int low = OPENSSL_hexchar2int((unsigned char)text[1]);

		if (high < 0 || low < 0 || size == capacity)
			return -EINVAL;
		((uint8_t *)bytes)[size++] = (uint8_t)(high << 4 | low);
	}
	return (ssize_t)size;
}
