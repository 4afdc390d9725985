/* The commands, and what their operands mean. */
#include "config/loader.h"

#include <errno.h>
#include <string.h>

const struct command_row command_rows[COMMAND_COUNT] = {
	[COMMAND_SERVE] = { "serve", "", NULL, "expose this machine's memory",
	                    "Exposes memory to mounts, in the foreground, until SIGTERM or "
	                    "SIGINT." },
	[COMMAND_MOUNT] = { "mount", " PEER... MOUNTPOINT", "MOUNTPOINT",
	                    "mount peers' memory as files",
	                    "Mounts the peers' buffers as files, and returns once the mount "
	                    "works.\n"
	                    "PEER is [NAME=]HOST[:PORT], several joined by commas, or a host list\n"
	                    "such as node[01-16]. With -c, the peers may come from the file "
	                    "alone." },
	[COMMAND_UNMOUNT] = { "unmount", " MOUNTPOINT", "MOUNTPOINT", "end a mount",
	                      "Ends a mount." },
	[COMMAND_JOB] = { "job", " start|stop MOUNTPOINT", "MOUNTPOINT",
	                  "make a Slurm job's memory one filesystem",
	                  "start has Slurm run a member with --pool SIZE and a mount on each node "
	                  "of the\n"
	                  "job, and one head. Run again, it replaces what has died. stop ends them "
	                  "all.\n"
	                  "Outside Slurm, it uses this host alone." },
	[COMMAND_RUN] = { "run", " PROGRAM [ARGUMENT...]", "PROGRAM",
	                  "run a program at the fabric's speed",
	                  "Runs PROGRAM so that its reads and writes on any dmafs mount, and those "
	                  "of\n"
	                  "its children, go between their own memory and the fabric, past FUSE." },
	[COMMAND_CP] = { "cp", " SOURCE DEST", "DEST",
	                 "copy files to or from a peer, with no mount",
	                 "Copies a file, or with -r a tree, to, from or between peers. Each "
	                 "operand is\n"
	                 "dmafs://HOST[:PORT]/PATH, a local path, or - for standard input or "
	                 "output.\n"
	                 "DEST may be a directory. It is written in place, and cut to length "
	                 "last.\n"
	                 "With -c, HOST may be the NAME of a [peer NAME] section." },
	[COMMAND_WAIT] = { "wait", " FILE", "FILE", "wait until a file changes",
	                   "Waits until the file's generation passes N, and prints it. Its "
	                   "owner's\n"
	                   "announcement raises it, and so does a writer's close or fsync." },
	[COMMAND_INFO] = { "info", " MOUNTPOINT|PEER|FILE", "MOUNTPOINT or PEER",
	                   "describe a mount, a peer or a file",
	                   "Describes a mount, or a peer and its buffers without mounting it.\n"
	                   "An argument with a / is a mountpoint, or a file on one.\n"
	                   "Of a file in a volume it says where it lies." },
	[COMMAND_TOP] = { "top", " MOUNTPOINT", "MOUNTPOINT", "watch a mount's peers",
	                  "Shows each peer's state, rates and latency, every second, until q or "
	                  "Ctrl-C." },
	[COMMAND_BENCH] = { "bench", " PEER", "PEER", "measure the fabric to a peer",
	                    "Measures latency and bandwidth to a peer, with no mount. It writes "
	                    "only\n"
	                    "to a temporary file of its own, if the peer has a pool." },
	[COMMAND_DOCTOR] = { "doctor", " [PEER]", NULL, "find out why a mount fails",
	                     "Checks what a mount needs on this machine and, given PEER, the "
	                     "connection\n"
	                     "and a transfer. Gives a remedy for each failure, and changes "
	                     "nothing.\n"
	                     "With --full it takes about a minute, writes only to a temporary\n"
	                     "file in the peer's pool, and prints a report that holds no key." },
	[COMMAND_KEYGEN] = { "keygen", " FILE", "FILE", "make a key file",
	                     "Writes a new secret to FILE, which must not exist yet." },
};

/* Each operand is the last until another follows, which shows that it was something else. */
int command_add_operand(struct loader *loader, const char *operand, struct error *error)
{
	const struct command_row *command = &command_rows[loader->command];
	struct config *config = &loader->config;
	char **path = &config->path;
	int result = 0;

	if (*path && (loader->command == COMMAND_CP || loader->command == COMMAND_JOB) &&
	    !config->source)
		result = option_text.parse(*path, &config->source, error);
	else if (!*command->operands || (*path && loader->command != COMMAND_MOUNT))
		return fail(error, -EINVAL,
		            "unexpected argument \"%.80s\"; usage: dmafs %s [FLAG...]%s", operand,
		            command->name, command->operands);
	else if (*path && strchr("/.", **path) && strchr(*path, '/'))
		return fail(error, -EINVAL, "\"%.80s\" is not a peer; MOUNTPOINT comes last",
		            *path);
	else if (*path)
		result = peers_add_operand(loader, *path, error);
	return result ? result : option_text.parse(operand, path, error);
}

static const char *missing_operand(const struct loader *loader)
{
	const struct config *config = &loader->config;
	const char *last = config->path;

	if (config->program)
		return NULL;
	if (config->full && !last)
		return "PEER";
	if (loader->command == COMMAND_CP && (!last || (config->source && !*config->source)))
		return "SOURCE";
	if (loader->command == COMMAND_JOB && !last)
		return "start or stop";
	if ((loader->command == COMMAND_CP || loader->command == COMMAND_JOB) && !config->source)
		last = NULL;
	return last && *last ? NULL : command_rows[loader->command].last_operand;
}

static bool names_a_peer(enum command command, const char *operand)
{
	return command == COMMAND_BENCH || (command == COMMAND_DOCTOR && operand) ||
	       (command == COMMAND_INFO && !strchr(operand, '/') && strcmp(operand, ".") != 0);
}

int command_complete(struct loader *loader, struct error *error)
{
	const struct command_row *command = &command_rows[loader->command];
	struct config *config = &loader->config;
	const char *missing = missing_operand(loader);

	if (missing)
		return fail(error, -EINVAL, "%s is missing; usage: dmafs %s [FLAG...]%s", missing,
		            command->name, command->operands);
	if (loader->command == COMMAND_MOUNT && !config->peer_count)
		return fail(
			error, -EINVAL,
			"there is no peer to mount on %.200s; give PEER... before MOUNTPOINT, or "
			"[peer NAME] sections with -c",
			config->path);
	if (loader->command == COMMAND_MOUNT && config->mount.peer_root &&
	    (config->peer_count > 1 || config->peers->region))
		return fail(error, -EINVAL, "peer_root takes exactly one peer, and no region");
	config->server.is_head = loader->command == COMMAND_SERVE && config->volume;
	if (loader->command == COMMAND_SERVE && config->server.copies > 1 && !config->volume)
		return fail(error, -EINVAL,
		            "copies is for the head of a volume, which --volume makes; its members "
		            "need none");
	if (config->server.is_head && (config->server.pool || config->keep))
		return fail(error, -EINVAL,
		            "the head of a volume has no pool or keep of its own; run a member "
		            "as another peer, on another port");
	if (loader->command == COMMAND_SERVE && !config->buffer_count && !config->server.pool &&
	    !config->volume)
		return fail(
			error, -EINVAL,
			"there is nothing to expose; give --buffer, --file, --pool or --volume, or "
			"[buffer NAME] sections with -c");
	if (names_a_peer(loader->command, config->path))
		return config_find_peer(config, config->path, &config->peer, error);
	return 0;
}
