/*
 * transport-probe COMMAND PROVIDER [ADDRESS]...
 *
 * Opens a provider as a peer inside another program does.
 *
 *   facts        prints what it can do, and then forks
 *   cards        prints the card that each ADDRESS gets, with 2 MiB to register on each
 *   descriptors  with 0, 1, 2... descriptors free, prints how opening it and an endpoint ends
 *   memlock      with no memory to lock, prints how an endpoint and a registration end
 */
#include "fabric/transport/pinning.h"

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define DESCRIPTORS_MAX 64

static struct loop loop;
static struct network *network;
static struct error error;

static union socket_address address_of(const char *host)
{
	struct address address = { 0 };
	struct resolution found;

	snprintf(address.host, sizeof(address.host), "%s", host);
	resolve(&address, false, &found);
	if (found.status)
		errx(2, "%s is no address", host);
	return found.addresses[0];
}

static int open_network(const char *provider)
{
	struct fabric_settings settings = { .provider = (char *)provider };

	return network_open(&loop, &settings, AF_INET, true, &network, &error);
}

static int try_endpoint(const char *provider UNUSED)
{
	union socket_address local = address_of("127.0.0.1");
	struct endpoint *endpoint = NULL;
	int status = endpoint_open(network_choice(network, 0), &local, (struct port_range){ 0 },
	                           &endpoint, &error);

	endpoint_close(endpoint);
	return status;
}

static void report(const char *step, int status)
{
	const char *name = status == -EMFILE ? "EMFILE" : status == -ENOMEM ? "ENOMEM" : "other";

	if (status)
		printf("%s: %s: %s\n", step, name, error.text);
	else
		printf("%s: ok\n", step);
}

static void facts(void)
{
	const struct transport_info *info = transport_info(network_choice(network, 0));

	printf("%s: keys for reading %s, writes %s\n", info->name,
	       info->ignores_rights ? "can write" : "only read",
	       info->carries_tags ? "carry tags" : "carry no tags");
	if (!fork())
		_exit(0);
	wait(NULL);
}

static void cards(char **hosts)
{
	struct pinning pinning = { .buffers = 2 * MIB, .connections = 1 };

	if (pinning_claim(network, &pinning, &loop.log, &error))
		errx(1, "%s", error.text);
	for (; *hosts; hosts++) {
		union socket_address local = address_of(*hosts);
		struct transport *card;

		if (network_rail_from(network, 0, 0, &local, &card, &error))
			errx(1, "%s", error.text);
		printf("%s: %s at %s\n", *hosts, transport_info(card)->domain,
		       transport_info(card)->host);
	}
}

/* Takes every descriptor, and gives them back one by one until the step succeeds. */
static void starve(const char *name, int (*step)(const char *), const char *provider)
{
	int taken[DESCRIPTORS_MAX], status = -1;
	size_t count = 0;

	while (count < DESCRIPTORS_MAX && (taken[count] = dup(0)) >= 0)
		count++;
	while (status && count) {
		status = step(provider);
		report(name, status);
		close(taken[--count]);
	}
	while (count)
		close(taken[--count]);
}

static void limit(int resource, rlim_t value)
{
	if (setrlimit(resource, &(struct rlimit){ value, value }))
		err(1, "setrlimit");
}

static void memlock(const char *provider)
{
	static char memory[MIB];
	struct area area = { .memory = memory, .size = sizeof(memory) };

	for (int pages = 1; pages >= 0; pages--) {
		limit(RLIMIT_MEMLOCK, (rlim_t)pages * 4 * KIB);
		report("registration",
		       transport_reserve(network_choice(network, 0), &area, ACCESS_WRITE, &error));
	}
	report("endpoint", try_endpoint(provider));
	area_revoke(&area);
}

static void print_warning(void *context UNUSED, int level, const char *text)
{
	if (level <= LOG_WARNING)
		puts(text);
}

int main(int argc, char **argv)
{
	if (argc < 3 || loop_init(&loop, (struct log){ print_warning, NULL }))
		errx(2, "usage: transport-probe COMMAND PROVIDER [ADDRESS]...");
	setvbuf(stdout, NULL, _IOLBF, 0);
	if (!strcmp(argv[1], "descriptors")) {
		limit(RLIMIT_NOFILE, DESCRIPTORS_MAX);
		starve("provider", open_network, argv[2]);
		if (network)
			starve("endpoint", try_endpoint, argv[2]);
	} else if (open_network(argv[2])) {
		errx(1, "%s", error.text);
	} else if (!strcmp(argv[1], "facts")) {
		facts();
	} else if (!strcmp(argv[1], "cards")) {
		cards(argv + 3);
	} else {
		memlock(argv[2]);
	}
	network_close(network);
	loop_destroy(&loop);
	return 0;
}
