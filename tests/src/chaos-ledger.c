/*
 * The script's side of a chaos run's ledger.
 *
 *   chaos-ledger LEDGER peer|mount INDEX      raises the life of a peer or a mount
 *   chaos-ledger LEDGER audit SECONDS [PEER]  waits until each worker, but for those of PEER, has
 *                                             found all of its file right
 *   chaos-ledger LEDGER work PEER SECONDS     waits until those of PEER have made some more calls
 *   chaos-ledger LEDGER report                prints the totals as "key: value" lines
 */
#include "tests/src/chaos.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SOME_CALLS 5

static void linger(const struct ledger *ledger, int worker, uint64_t deadline)
{
	if (ledger->accounts[worker].failed)
		errx(1, "worker %d found a fault", worker);
	if (clock_now() > deadline)
		errx(1, "worker %d hangs, or gets nothing but errors", worker);
	usleep(2000);
}

static void audit(struct ledger *ledger, uint64_t time_limit, long spared)
{
	uint64_t round = ++ledger->round;
	uint64_t deadline = clock_now() + time_limit;

	for (int i = 0; i < WORKERS; i++)
		while (i % PEERS != spared && ledger->accounts[i].audited < round)
			linger(ledger, i, deadline);
}

static void await_work(const struct ledger *ledger, int peer, uint64_t time_limit)
{
	uint64_t deadline = clock_now() + time_limit, before[WORKERS];

	for (int i = 0; i < WORKERS; i++)
		before[i] = ledger->accounts[i].operations;
	for (int i = peer; i < WORKERS; i += PEERS)
		while (ledger->accounts[i].operations < before[i] + SOME_CALLS)
			linger(ledger, i, deadline);
}

static void report(const struct ledger *ledger)
{
	uint64_t operations = 0, written = 0, verified = 0, errors[ERRNO_LIMIT] = { 0 };

	for (int i = 0; i < WORKERS; i++) {
		const struct account *account = &ledger->accounts[i];

		operations += account->operations;
		written += account->written;
		verified += account->verified;
		for (int error = 0; error < ERRNO_LIMIT; error++)
			errors[error] += account->errors[error];
	}
	printf("operations: %" PRIu64 "\n", operations);
	printf("bytes written: %" PRIu64 "\n", written);
	printf("bytes verified: %" PRIu64 "\n", verified);
	for (int error = 0; error < ERRNO_LIMIT; error++)
		if (errors[error])
			printf("calls that gave %s: %" PRIu64 "\n", strerror(error), errors[error]);
}

int main(int argc, char **argv)
{
	const char *verb = argc > 2 ? argv[2] : "";
	unsigned long number = argc > 3 ? strtoul(argv[3], NULL, 10) : 0;
	long last = strtol(argv[argc - 1], NULL, 10);

	if (argc == 4 && strcmp(verb, "peer") == 0 && number < PEERS)
		ledger_map(argv[1])->peer_life[number]++;
	else if (argc == 4 && strcmp(verb, "mount") == 0 && number < MOUNTS)
		ledger_map(argv[1])->mount_life[number]++;
	else if (argc >= 4 && strcmp(verb, "audit") == 0)
		audit(ledger_map(argv[1]), number * SECOND, argc > 4 ? last : -1);
	else if (argc == 5 && strcmp(verb, "work") == 0 && number < PEERS)
		await_work(ledger_map(argv[1]), (int)number, last * SECOND);
	else if (argc == 3 && strcmp(verb, "report") == 0)
		report(ledger_map(argv[1]));
	else
		errx(2, "usage: LEDGER peer|mount|audit|work|report ARGUMENT...");
	return 0;
}
