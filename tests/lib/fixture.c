#include "tests/lib/fixture.h"

#include "fabric/control/wire.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

static void on_alarm(void *context)
{
	loop_stop(context);
}

void fixture_init(struct fixture *fixture, bool is_peer, const char *address, const char *key_file)
{
	struct resolution found;
	struct address parsed;
	struct rlimit files;
	struct error error;

	*fixture = (struct fixture){ .is_peer = is_peer };
	signal(SIGPIPE, SIG_IGN);
	MUST(!getrlimit(RLIMIT_NOFILE, &files));
	files.rlim_cur = files.rlim_max;
	MUST(!setrlimit(RLIMIT_NOFILE, &files));
	transport_prepare_environment(USE_ORDINARY);

	if (address_parse(address, &parsed, &error) || key_load(&fixture->key, key_file, &error))
		errx(1, "%s", error.text);
	resolve(&parsed, false, &found);
	MUST(!found.status);
	fixture->address = found.addresses[0];

	MUST(!loop_init(&fixture->loop, (struct log){ 0 }));
	timer_init(&fixture->alarm, &fixture->loop, on_alarm, &fixture->loop);
	fixture->tls = is_peer ? tls_for_server(&fixture->key, 1) : tls_for_client();
	MUST(fixture->tls);
}

void fixture_destroy(struct fixture *fixture)
{
	network_close(fixture->network);
	tls_free(fixture->tls);
	loop_destroy(&fixture->loop);
}

struct transport *fixture_transport(struct fixture *fixture, const char *provider)
{
	struct fabric_settings settings = { .provider = (char *)provider };
	struct error error;

	if (!fixture->network &&
	    network_open(&fixture->loop, &settings, fixture->address.any.sa_family,
	                 fixture->is_peer, &fixture->network, &error))
		errx(1, "%s", error.text);
	return network_choice(fixture->network, 0);
}

struct endpoint *fixture_endpoint(struct fixture *fixture, const char *provider,
                                  const struct stream *stream)
{
	union socket_address local = socket_local_address(stream_fd(stream));
	struct endpoint *endpoint;
	struct error error;

	if (endpoint_open(fixture_transport(fixture, provider), &local, (struct port_range){ 0 },
	                  &endpoint, &error))
		errx(1, "%s", error.text);
	return endpoint;
}

void fixture_join(struct endpoint *endpoint, const struct stream *stream, const json_t *handshake)
{
	union socket_address remote = socket_remote_address(stream_fd(stream));
	struct error error;
	struct blob address;

	MUST(!wire_blob_decode(json_object_get(handshake, "address"), &address));
	if (endpoint_connect(endpoint, &address, &remote, &error))
		errx(1, "%s", error.text);
}

uint64_t fixture_deadline(void)
{
	const char *scale = getenv("CHECK_TIME_SCALE");

	return clock_now() + 20 * SECOND * (scale && *scale ? strtoul(scale, NULL, 10) : 1);
}

bool fixture_run(struct fixture *fixture, uint64_t deadline)
{
	uint64_t now = clock_now();

	if (now >= deadline)
		return false;
	timer_start(&fixture->alarm, deadline - now);
	loop_run(&fixture->loop);
	timer_stop(&fixture->alarm);
	return true;
}

const char *text_of(const json_t *object, const char *name)
{
	const char *text = json_string_value(json_object_get(object, name));

	return text ? text : "";
}
