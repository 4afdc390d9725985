#include "tests/lib/rig.h"

#include "fabric/control/wire.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

static void on_alarm(void *context)
{
	loop_stop(context);
}

void rig_init(struct rig *rig, bool is_peer, const char *address, const char *key_file)
{
	struct resolution found;
	struct address parsed;
	struct rlimit files;
	struct error error;

	*rig = (struct rig){ .is_peer = is_peer };
	signal(SIGPIPE, SIG_IGN);
	MUST(!getrlimit(RLIMIT_NOFILE, &files));
	files.rlim_cur = files.rlim_max;
	MUST(!setrlimit(RLIMIT_NOFILE, &files));
	transport_prepare_environment(USE_ORDINARY);

	if (address_parse(address, &parsed, &error) || key_load(&rig->key, key_file, &error))
		errx(1, "%s", error.text);
	resolve(&parsed, false, &found);
	MUST(!found.status);
	rig->address = found.addresses[0];

	MUST(!loop_init(&rig->loop, (struct log){ 0 }));
	timer_init(&rig->alarm, &rig->loop, on_alarm, &rig->loop);
	rig->tls = is_peer ? tls_for_server(&rig->key, 1) : tls_for_client();
	MUST(rig->tls);
}

void rig_destroy(struct rig *rig)
{
	network_close(rig->network);
	tls_free(rig->tls);
	loop_destroy(&rig->loop);
}

struct transport *rig_transport(struct rig *rig, const char *provider)
{
	struct fabric_settings settings = { .provider = (char *)provider };
	struct error error;

	if (!rig->network && network_open(&rig->loop, &settings, rig->address.any.sa_family,
	                                  rig->is_peer, &rig->network, &error))
		errx(1, "%s", error.text);
	return network_choice(rig->network, 0);
}

struct endpoint *rig_endpoint(struct rig *rig, const char *provider, const struct stream *stream)
{
	union socket_address local = socket_local_address(stream_fd(stream));
	struct endpoint *endpoint;
	struct error error;

	if (endpoint_open(rig_transport(rig, provider), &local, (struct port_range){ 0 }, &endpoint,
	                  &error))
		errx(1, "%s", error.text);
	return endpoint;
}

void rig_join(struct endpoint *endpoint, const struct stream *stream, const json_t *handshake)
{
	union socket_address remote = socket_remote_address(stream_fd(stream));
	struct error error;
	struct blob address;

	MUST(!wire_blob_decode(json_object_get(handshake, "address"), &address));
	if (endpoint_connect(endpoint, &address, &remote, &error))
		errx(1, "%s", error.text);
}

uint64_t rig_deadline(void)
{
	const char *scale = getenv("CHECK_TIME_SCALE");

	return clock_now() + 20 * SECOND * (scale && *scale ? strtoul(scale, NULL, 10) : 1);
}

bool rig_run(struct rig *rig, uint64_t deadline)
{
	uint64_t now = clock_now();

	if (now >= deadline)
		return false;
	timer_start(&rig->alarm, deadline - now);
	loop_run(&rig->loop);
	timer_stop(&rig->alarm);
	return true;
}

const char *text_of(const json_t *object, const char *name)
{
	const char *text = json_string_value(json_object_get(object, name));

	return text ? text : "";
}
