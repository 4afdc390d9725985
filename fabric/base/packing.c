#include "fabric/base/packing.h"

#include "fabric/base/util.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

/* An emptied packer keeps this much for its next use. */
#define ROOM_KEPT MIB

static void set_room(struct packer *packer, size_t room)
{
	char *data = realloc(packer->data, room);

	packer->failed |= !data && room > packer->room;
	if (data)
		*packer = (struct packer){ data, packer->size, room, packer->failed };
}

void pack_bytes(struct packer *packer, const void *bytes, size_t size)
{
	if (size > packer->room - packer->size)
		set_room(packer, 2 * (packer->size + size));
	if (packer->failed || !size)
		return;
	memcpy(packer->data + packer->size, bytes, size);
	packer->size += size;
}

void pack_number(struct packer *packer, uint64_t number)
{
	uint8_t bytes[10];
	size_t size = 0;

	for (; number > 0x7f; number >>= 7)
		bytes[size++] = (uint8_t)(number | 0x80);
	bytes[size++] = (uint8_t)number;
	pack_bytes(packer, bytes, size);
}

void pack_string(struct packer *packer, const void *bytes, size_t size)
{
	pack_number(packer, size);
	pack_bytes(packer, bytes, size);
}

void pack_text(struct packer *packer, const char *text)
{
	pack_string(packer, text, strlen(text));
}

size_t pack_block_start(struct packer *packer)
{
	pack_bytes(packer, &(uint32_t){ 0 }, sizeof(uint32_t));
	return packer->size;
}

void pack_block_end(struct packer *packer, size_t start)
{
	uint32_t size = htole32((uint32_t)(packer->size - start));

	packer->failed |= packer->size - start > UINT32_MAX;
	if (!packer->failed)
		memcpy(packer->data + start - sizeof(size), &size, sizeof(size));
}

void packer_drop(struct packer *packer, size_t count)
{
	if (!count)
		return;
	packer->size -= count;
	memmove(packer->data, packer->data + count, packer->size);
	if (packer->room > 2 * packer->size + ROOM_KEPT)
		set_room(packer, packer->size + ROOM_KEPT);
}

void packer_free(struct packer *packer)
{
	free(packer->data);
	*packer = (struct packer){ 0 };
}

void unpacker_fail(struct unpacker *unpacker)
{
	*unpacker = (struct unpacker){ "", 0, true };
}

static struct unpacker take(struct unpacker *unpacker, uint64_t size)
{
	struct unpacker part = { unpacker->data, size, false };

	if (unpacker->failed || size > unpacker->size) {
		unpacker_fail(unpacker);
		return *unpacker;
	}
	unpacker->data += size;
	unpacker->size -= size;
	return part;
}

uint64_t unpack_number(struct unpacker *unpacker, uint64_t max)
{
	uint64_t number = 0;

	for (unsigned shift = 0; shift < 64 && unpacker->size; shift += 7) {
		uint8_t byte = (uint8_t)*take(unpacker, 1).data;

		number |= (uint64_t)(byte & 0x7f) << shift;
		if (byte <= 0x7f && number > max)
			break;
		if (byte <= 0x7f)
			return number;
	}
	unpacker_fail(unpacker);
	return 0;
}

struct unpacker unpack_string(struct unpacker *unpacker)
{
	return take(unpacker, unpack_number(unpacker, UINT64_MAX));
}

void unpack_text(struct unpacker *unpacker, char *text, size_t room)
{
	struct unpacker string = unpack_string(unpacker);

	*text = '\0';
	if (string.size >= room || memchr(string.data, '\0', string.size))
		unpacker_fail(unpacker);
	else
		*(char *)mempcpy(text, string.data, string.size) = '\0';
}

struct unpacker unpack_block(struct unpacker *unpacker)
{
	uint32_t size = 0;
	struct unpacker header = take(unpacker, sizeof(size));

	memcpy(&size, header.data, header.size);
	return take(unpacker, le32toh(size));
}
