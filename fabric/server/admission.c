#include "fabric/server/admission.h"

#include "fabric/base/descriptors.h"
#include "fabric/base/memory.h"
#include "fabric/server/custody.h"
#include "fabric/server/declared.h"
#include "fabric/volume/volume.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Left after a client is let in: for its data connection, and for the peer's own work. */
#define DESCRIPTORS_SPARE 4

struct admission {
	struct key keys[2]; /* the full key, and perhaps the read key */
	struct tls *tls;
	char instance[HEX_SIZE(8)];
	struct area guard;
	uint64_t guard_seed;
	struct port_range data_ports;
	bool anywhere;
	struct network *network;
	struct sessions *sessions;
	const struct store *store;
};

static bool has_full_key(const struct admission *admission, const struct stream *stream)
{
	return stream_key(stream) == &admission->keys[0];
}

static bool may_use(const struct admission *admission, const struct stream *stream,
                    const struct transport_info *info)
{
	return has_full_key(admission, stream) || !(info->unprotected || info->ignores_rights);
}

/* A head with two copies is the same instance as the last, since it has the same nodes. */
static void introduce(struct admission *admission, struct greeting *greeting)
{
	const struct volume *volume = pool_volume(buffers_pool(admission->store->buffers));

	custody_greet(admission->store->custody, greeting);
	if (!volume_journal(volume))
		return;
	if (!journal_is_in_charge(volume_journal(volume)))
		greeting->refusal =
			"it is a head that is starting, or too few of its members answer";
	hex_encode(admission->instance, &volume_claim(volume)->volume, sizeof(uint64_t));
	greeting->epoch = volume_claim(volume)->epoch;
}

static void greet(void *context, struct stream *stream)
{
	struct admission *admission = context;
	union socket_address local = socket_local_address(stream_fd(stream));
	struct greeting greeting = { .version = PROTOCOL_VERSION,
		                     .instance = admission->instance,
		                     .anywhere = admission->anywhere };

	for (size_t i = 0; i < network_count(admission->network); i++) {
		const struct transport_info *info =
			transport_info(network_choice(admission->network, i));
		struct pairing pairing = { admission->store->loop, admission->network, i, local };

		if (may_use(admission, stream, info))
			greeting.offers[greeting.offer_count++] =
				(struct offer){ info->name, info->wire, pairing_host(&pairing),
				                pairing_offer(&pairing) };
	}
	introduce(admission, &greeting);
	stream_send(stream, greeting_encode(&greeting));
}

static int open_endpoint(const struct admission *admission, const struct stream *stream,
                         const struct attach *attach, struct endpoint **endpoint,
                         struct error *error)
{
	union socket_address local = socket_local_address(stream_fd(stream));
	union socket_address remote = socket_remote_address(stream_fd(stream));

	for (size_t i = 0; i < network_count(admission->network); i++) {
		struct transport *transport = network_choice(admission->network, i);
		int status;

		if (strcmp(transport_info(transport)->name, attach->provider) != 0)
			continue;
		if (!may_use(admission, stream, transport_info(transport)))
			return fail(error, -EACCES,
			            "provider %s is only for holders of the full key",
			            attach->provider);
		status = pairing_accept(
			&(struct pairing){ admission->store->loop, admission->network, i, local },
			&attach->paths, admission->data_ports, declared_tag_landed,
			admission->store->declared, endpoint, error);
		return status ?: endpoint_connect(*endpoint, &attach->address, &remote, error);
	}
	return fail(error, -EPROTO, "the peer does not offer that provider");
}

static int check_descriptors(struct error *error)
{
	if (!descriptors_check(DESCRIPTORS_SPARE, error))
		return 0;
	return fail(error, -ENFILE, "the peer %s", error->text);
}

static int read_attach(const message_t *message, struct attach *attach, struct error *error)
{
	if (!attach_decode(message, attach))
		return 0;
	if (attach->version < PROTOCOL_VERSION_MIN || attach->version > PROTOCOL_VERSION)
		return fail(error, -EPROTO, "the peer speaks protocol %d, and the client %" PRIu64,
		            PROTOCOL_VERSION, attach->version);
	return fail(error, -EPROTO, "the handshake is malformed");
}

static int attach_client(void *context, struct stream *stream, const message_t *message,
                         struct error *error)
{
	struct admission *admission = context;
	bool may_write = has_full_key(admission, stream);
	struct welcome welcome = { .guard.size = admission->guard.size,
		                   .seed = admission->guard_seed };
	struct endpoint *endpoint = NULL;
	struct attach attach;
	int status = read_attach(message, &attach, error);

	if (!status)
		status = sessions_fence(admission->sessions, &attach, may_write, error);
	if (!status)
		status = check_descriptors(error);
	if (!status)
		status = open_endpoint(admission, stream, &attach, &endpoint, error);
	if (!status)
		status = check_descriptors(error);
	if (!status) {
		welcome.address = *endpoint_address(endpoint);
		status = endpoint_export(endpoint, &admission->guard, admission->guard.memory,
		                         ACCESS_READ, &welcome.guard.address, &welcome.guard.key,
		                         error);
	}
	if (!status)
		status = sessions_attach(admission->sessions, &attach, may_write, stream, endpoint,
		                         &welcome, error);
	if (status) {
		endpoint_close(endpoint);
		stream_send(stream, welcome_encode(&(struct welcome){ .status = status,
		                                                      .refusal = error->text }));
	}
	return status;
}

const struct listener_events admission_events = { greet, attach_client };

static int load_keys(struct admission *admission, const struct log *log, const char *key_file,
                     const char *read_key_file, struct error *error)
{
	int status = key_file ? 0 : key_ensure_default(log, error);

	if (!status)
		status = key_load(&admission->keys[0], key_file, error);
	if (!status && read_key_file)
		status = key_load(&admission->keys[1], read_key_file, error);
	if (status)
		return status;
	if (!strcmp(admission->keys[0].identity, admission->keys[1].identity))
		return fail(error, -EINVAL,
		            "read_key_file %s holds the full key: make another with dmafs keygen",
		            read_key_file);
	admission->tls = tls_for_server(admission->keys, read_key_file ? 2 : 1);
	return admission->tls ? 0 : fail(error, -ENOMEM, "cannot set up TLS");
}

static int make_identity(struct admission *admission, struct error *error)
{
	uint64_t random[2], *words;

	if (random_fill(random, sizeof(random)))
		return fail(error, -EIO, "cannot get random bytes: %m");
	hex_encode(admission->instance, &random[0], sizeof(random[0]));
	admission->guard_seed = random[1] >> 1;

	admission->guard.size = GUARD_WORDS * sizeof(*words);
	admission->guard.memory = memory_map(admission->guard.size, admission->guard.size);
	if (!admission->guard.memory)
		return fail(error, -ENOMEM, "out of memory");
	words = (uint64_t *)admission->guard.memory;
	for (unsigned i = 0; i < GUARD_WORDS; i++)
		words[i] = guard_word(admission->guard_seed, i);
	return 0;
}

int admission_create(const struct log *log, const char *key_file,
                     const struct server_settings *settings, struct admission **created,
                     struct error *error)
{
	struct admission *admission = *created = calloc(1, sizeof(*admission));

	if (!admission)
		return fail(error, -ENOMEM, "out of memory");
	admission->data_ports = settings->data_ports;
	return load_keys(admission, log, key_file, settings->read_key_file, error)
	               ?: make_identity(admission, error);
}

void admission_start(struct admission *admission, struct network *network,
                     struct sessions *sessions, const struct store *store, bool anywhere)
{
	admission->anywhere = anywhere;
	admission->network = network;
	admission->sessions = sessions;
	admission->store = store;
}

void admission_destroy(struct admission *admission)
{
	if (!admission)
		return;
	area_revoke(&admission->guard);
	memory_unmap(admission->guard.memory, admission->guard.size);
	tls_free(admission->tls);
	explicit_bzero(admission->keys, sizeof(admission->keys));
	free(admission);
}

struct tls *admission_tls(const struct admission *admission)
{
	return admission->tls;
}
