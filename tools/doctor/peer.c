/* Reaching a peer as a mount does, with the mount's own client and staging area. */
#include "fabric/client/client.h"
#include "tools/doctor/doctor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define CHECK_CONTROL                                                                              \
	"run dmafs serve --listen 0.0.0.0 there, with the same key, and open its port in "         \
	"firewalls"
#define CHECK_DATA                                                                                 \
	"open the peer's data_ports in firewalls, compare the MTU along the path, or try -o "      \
	"provider=tcp"

struct visit {
	struct doctor *doctor;
	struct peer *peer;
	struct waiter waiter;
	struct result result;
	bool done;
};

static void on_done(struct waiter *waiter, const struct result *result)
{
	struct visit *visit = CONTAINER_OF(waiter, struct visit, waiter);

	visit->result = *result;
	visit->done = true;
	loop_stop(&visit->doctor->daemon.loop);
}

static void on_state(void *context, struct peer *peer UNUSED)
{
	loop_stop(context);
}

/* Waits for the call that was just given the visit's waiter. */
static int finish(struct visit *visit)
{
	struct daemon *daemon = &visit->doctor->daemon;

	while (!visit->done && !daemon->told_to_stop)
		loop_run(&daemon->loop);
	if (!visit->done) {
		waiter_abandon(&visit->waiter);
		return -EINTR;
	}
	visit->done = false;
	return visit->result.status;
}

static int read_start(struct visit *visit, uint64_t node, size_t *size)
{
	struct handle *handle;
	int status;

	peer_open(visit->peer, node, O_RDONLY, &visit->waiter);
	status = finish(visit);
	if (status)
		return status;
	handle = visit->result.handle;
	handle_read(handle, 0, SLOT_PAYLOAD, &visit->waiter);
	status = finish(visit);
	*size = status ? 0 : visit->result.size;
	handle_close(handle);
	return status;
}

/* Connecting has read one word. A link can carry that, and still drop large packets. */
static void check_transfer(struct visit *visit, const char *provider)
{
	const char *name = "its top directory";
	struct listing *listing;
	size_t size = 0;
	int status;

	peer_list(visit->peer, ROOT_NODE, 0, false, &visit->waiter);
	status = finish(visit);
	listing = status ? NULL : visit->result.listing;
	for (size_t i = 0; !status && !size && i < listing->count; i++) {
		if (!S_ISREG(listing->entries[i].type))
			continue;
		name = listing->entries[i].name;
		status = read_start(visit, listing->entries[i].node, &size);
		if (status == -ENOENT || status == -ESTALE)
			status = 0;
	}
	if (status && status != -EINTR)
		doctor_report(visit->doctor, "transfer", VERDICT_FAIL, CHECK_DATA,
		              "one word gets through on %s, but reading %s gives: %s", provider,
		              name, strerror(-status));
	else if (size)
		doctor_report(visit->doctor, "transfer", VERDICT_OK, NULL,
		              "read %zu bytes of %s on %s", size, name, provider);
	else if (!status)
		doctor_report(visit->doctor, "transfer", VERDICT_OK, NULL,
		              "read one word on %s; the peer's top has no buffer with more to read",
		              provider);
	free(listing);
}

static void examine(struct doctor *doctor, struct peer *peer)
{
	const struct peer_status *status = peer_status(peer);
	struct visit visit = { doctor, peer, .waiter.done = on_done };
	struct error warnings = doctor->warnings;

	/* The root has no times until the end of the handshake brings them. */
	if (!status->root.ctime.tv_sec) {
		doctor_report(doctor, "connection", VERDICT_FAIL, CHECK_CONTROL, "%s: %s",
		              status->address.text, status->last_error.text);
		doctor_report(doctor, "transfer", VERDICT_SKIP, NULL, "it needs the connection");
		return;
	}
	doctor_report(doctor, "connection", VERDICT_OK, NULL, "%s answers, and accepts the key",
	              status->address.text);
	if (status->state != PEER_UP) {
		doctor_report(doctor, "transfer", VERDICT_FAIL, CHECK_DATA, "%s",
		              status->last_error.text);
		return;
	}
	if (*warnings.text)
		doctor_report(
			doctor, "transfer", VERDICT_WARN,
			"run dmafs doctor on the peer too, and check the fabric between the cards",
			"%s", warnings.text);
	check_transfer(&visit, status->transport->name);
}

bool check_peer(struct doctor *doctor)
{
	const struct config *config = doctor->config;
	struct loop *loop = &doctor->daemon.loop;
	unsigned failures = doctor->failures;
	struct client *client;
	struct error error;

	if (client_create(loop, &config->fabric, config->mount.staging, &config->peer, 1, &client,
	                  &error)) {
		doctor_report(doctor, "connection", VERDICT_FAIL,
		              "a mount would fail alike; try -o provider=tcp, or a smaller staging",
		              "%s", error.text);
		return false;
	}
	/* The earlier checks have shown these. */
	doctor->warnings = (struct error){ "" };
	client_set_events(client,
	                  (struct client_events){ .state_changed = on_state, .context = loop });
	while (peer_status(client_peer(client, 0))->state == PEER_CONNECTING &&
	       !doctor->daemon.told_to_stop)
		loop_run(loop);
	if (!doctor->daemon.told_to_stop)
		examine(doctor, client_peer(client, 0));
	client_destroy(client);
	return doctor->failures == failures && !doctor->daemon.told_to_stop;
}
