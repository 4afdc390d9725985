#include "fabric/base/bytes.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/err.h>
#include <unistd.h>

int random_fill(void *bytes, size_t size)
{
	return getentropy(bytes, size) ? -errno : 0;
}

void hex_encode(char *text, const void *bytes, size_t size)
{
	text[0] = '\0';
	if (size)
		OPENSSL_buf2hexstr_ex(text, HEX_SIZE(size), NULL, bytes, size, '\0');
}

ssize_t hex_decode(void *bytes, size_t capacity, const char *text)
{
	size_t size;

	if (OPENSSL_hexstr2buf_ex(bytes, capacity, &size, text, '\0'))
		return (ssize_t)size;
	ERR_clear_error();
	return -EINVAL;
}
