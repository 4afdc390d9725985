/*
 * What the checks of dmafs doctor --full share.
 *
 * One connection is dmafs's own client, which keeps the measured file open from first to last. Each
 * check makes a session of its own beside it, since a refused transfer breaks its connection.
 * Nothing is aimed at memory whose change could harm the peer or its users.
 */
#pragma once

#include "tools/doctor/doctor.h"
#include "tools/doctor/traffic.h"

struct exam {
	struct doctor *doctor;
	struct bench bench; /* the client, its memory and the file, if there is one */
	struct area area;   /* the same memory, for bare transfers */
	struct transport_info info;
	size_t size_limit; /* of one transfer */
	struct route route;
	struct session session; /* of the present check */
	struct traffic traffic; /* likewise */
	struct load load;       /* likewise, if it measures speed */
	struct error finding;   /* what the present check has found, good or bad */
};

enum exam_needs {
	NEEDS_NO_FILE,
	NEEDS_ANY_FILE,
	NEEDS_OWN_FILE,
};

/* A check leaves its words in `finding`, and its session and traffic for exam_run() to end. */
struct check {
	const char *group, *name;
	enum exam_needs needs;
	enum verdict (*run)(struct exam *exam);
};

/* Runs and reports the check, or says why it is skipped. */
enum verdict exam_run(struct exam *exam, const struct check *check);
/* Sets the finding, and returns `verdict`. */
enum verdict exam_find(struct exam *exam, enum verdict verdict, const char *format, ...)
	PRINTF_LIKE(3, 4);

/*
 * The following return 0, or a negative errno with the finding set.
 *
 * exam_connect() makes the session, and reads the guard table into the start of the memory, so
 * that no later failure is that of a link that never worked. exam_open() also opens the file.
 */
int exam_connect(struct exam *exam);
int exam_open(struct exam *exam, bool write);
/* One request through dmafs's client. */
int exam_client_move(struct exam *exam, bool write, char *memory, size_t size, uint64_t offset);
/* One bare request that must succeed. */
int exam_bare_move(struct exam *exam, struct remote_memory remote, bool write, char *memory,
                   size_t size, uint64_t offset);

/* One bare request that should be refused. Returns how it ended, which is 0 if it was not. */
int exam_try(struct exam *exam, struct remote_memory remote, bool write, char *memory, size_t size,
             uint64_t offset);
/* How long to watch for something that must not happen. */
uint64_t exam_watch_time(const struct exam *exam);
struct remote_memory exam_guard(struct exam *exam);
bool is_filled(const char *memory, size_t size, char byte);

void check_rights(struct exam *exam);
void check_fencing(struct exam *exam);
void check_data(struct exam *exam);
void check_speed(struct exam *exam);
