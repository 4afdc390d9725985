/* A volume's members, and those that one file lies on. */
#include "fs/control.h"
#include "tools/common/mount_table.h"
#include "tools/info/output.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static void put_member(struct output *output, const struct member_entry *member)
{
	char name[NUMBER_SIZE];
	const struct section section = {
		number_text(name, member->number),
		{
			{ "address", FACT_TEXT, .text = member->address },
			{ "state", FACT_TEXT, .text = member_state_name(member->state) },
			{ "size", FACT_GAUGE, .number = member->size },
			{ "used", FACT_GAUGE, .number = member->used },
			{ "problem", *member->problem ? FACT_TEXT : FACT_ABSENT,
		          .text = member->problem },
		}
	};

	output_item(output, "members", "member", &section);
}

int output_members(struct output *output, struct dmafs_peer *peer)
{
	struct member_list list = { .count = 1 };
	int status = 0;

	output_list(output, "members");
	for (uint64_t after = 0; list.count && !status; free(list.items)) {
		status = library_list_members(peer, after, &list);
		for (size_t i = 0; i < list.count; after = list.items[i++].number)
			put_member(output, &list.items[i]);
	}
	return status;
}

static void put_place(struct output *output, const struct place_entry *place)
{
	char name[NUMBER_SIZE];
	const struct section section = { number_text(name, place->number),
		                         {
						 { "address", FACT_TEXT, .text = place->address },
						 { "state", FACT_TEXT, .text = place->state },
						 { "bytes", FACT_GAUGE, .number = place->bytes },
					 } };

	output_item(output, "members", "member", &section);
}

static int put_places(struct output *output, int fd)
{
	struct places places = { 0 };
	struct stat file;

	if (fstat(fd, &file))
		return -errno;
	output_facts(output,
	             &(struct section){
			     .facts = { { "length", FACT_GAUGE, .number = (uint64_t)file.st_size },
	                                { "bytes", FACT_GAUGE,
	                                  .number = (uint64_t)file.st_blocks * S_BLKSIZE } } });
	output_list(output, "members");
	do {
		places.after = places.count ? places.items[places.count - 1].number : 0;
		/* A mount of an older release knows no volumes. */
		if (ioctl(fd, IOCTL_PLACES, &places))
			return errno == ENOTTY ? 0 : -errno;
		for (size_t i = 0; i < places.count; i++)
			put_place(output, &places.items[i]);
	} while (places.count);
	return 0;
}

bool is_file_on_mount(const char *path)
{
	struct stat file;

	return !stat(path, &file) && S_ISREG(file.st_mode) && mount_table_has_device(file.st_dev);
}

int output_file(struct output *output, const char *path, struct error *error)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC),
	    status = fd < 0 ? -errno : put_places(output, fd);

	if (fd >= 0)
		close(fd);
	return status ? fail(error, status, "cannot describe %s: %s", path, strerror(-status)) : 0;
}
