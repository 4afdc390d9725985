/* What the parts of config/ share while they fill in one config. Not for use outside it. */
#pragma once

#include "config/config.h"
#include "config/kernel_flags.h"
#include "fabric/base/options.h"

#define COMMAND_BIT(command) (1U << (command))
#define FOR_MOUNT COMMAND_BIT(COMMAND_MOUNT)
#define FOR_SERVE COMMAND_BIT(COMMAND_SERVE)
#define FOR_JOB COMMAND_BIT(COMMAND_JOB)
#define FOR_FABRIC                                                                                 \
	(FOR_MOUNT | FOR_SERVE | FOR_JOB | COMMAND_BIT(COMMAND_CP) | COMMAND_BIT(COMMAND_INFO) |   \
	 COMMAND_BIT(COMMAND_BENCH) | COMMAND_BIT(COMMAND_DOCTOR))

/* The keys of the named section that is being read. */
struct draft {
	char *address, *key_file, *file;
	char *provider, *fabric_address, *key, *base; /* of a region */
	uint64_t size;
	enum choice writable;
};

struct loader {
	struct config config;
	struct kernel_flags kernel_flags;
	struct draft draft;
	enum command command;
	unsigned line; /* of the named section that is being added; 0: the command line */
	struct claim *peer_names, *buffer_names;
};

/* commands.c */

int command_add_operand(struct loader *loader, const char *operand, struct error *error);
/* Checks that the command has all that it needs, and finds its PEER. */
int command_complete(struct loader *loader, struct error *error);

/* rows.c */

struct section_kind {
	const char *name;
	unsigned commands;             /* those that take its keys after -o */
	struct option_group groups[3]; /* in struct loader */
	/* Takes a [KIND NAME] section from the draft. NULL for a plain [KIND]. */
	int (*add)(struct loader *loader, const char *name, struct error *error);
};

/* Ends with a kind that has no name. */
extern const struct section_kind section_kinds[];

/* The first kind that has this key, or NULL. Sets `row` and `offset` as options_find() does. */
const struct section_kind *section_of_key(const char *key, const struct option_row **row,
                                          size_t *offset);

/* file.c */

int file_load(struct loader *loader, const char *path, struct error *error);

/* flags.c */

enum pass {
	PASS_HELP,
	PASS_FILE,
	PASS_REST, /* after the file, so that the command line wins */
};

struct flag {
	const char *name;
	char letter;             /* or 0 */
	const char *placeholder; /* NULL: it takes no value */
	unsigned commands;
	enum pass pass;
	int (*apply)(struct loader *loader, const struct flag *flag, const char *value,
	             struct error *error);
	const char *help;
	size_t member; /* of struct config, for a switch: the offset of its bool */
};

/* Ends with a flag that has no name. */
extern const struct flag command_flags[];

/* Applies the flags of one pass, and in the last pass the operands. */
int flags_load(struct loader *loader, enum pass pass, int argc, char **argv, struct error *error);

/* members.c: the peers and buffers */

int peers_check_addresses(const char *text, struct error *error);
int peers_add_operand(struct loader *loader, const char *operand, struct error *error);
int peers_add_draft(struct loader *loader, const char *name, struct error *error);
/* Takes `region`, which is from malloc(). */
int peers_add_region(struct loader *loader, const char *name, struct region_settings *region,
                     struct error *error);
int buffers_add_draft(struct loader *loader, const char *name, struct error *error);
void claims_free(struct claim **claims);

/* region.c */

extern const struct option_type region_address_type, region_number_type, region_provider_type;
int regions_add_draft(struct loader *loader, const char *name, struct error *error);
