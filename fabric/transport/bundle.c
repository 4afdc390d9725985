/* A bundle's paths, addresses and keys. striping.c has its transfers. */
#include "fabric/transport/path.h"

#include <errno.h>
#include <string.h>

/* How long a path's probe is given. It doubles each time. */
#define PATIENCE_MIN SECOND
#define PATIENCE_MAX (8 * SECOND)

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable */
#define FOR_EACH_PATH(bundle, path)                                                                \
	for (struct path *path = (bundle)->paths; path < (bundle)->paths + (bundle)->count; path++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Each part has a byte for its size, which is 0 for a path that is missing. */
static bool join(const struct bundle *bundle, struct blob *whole, const struct blob *part)
{
	bool sized = bundle->count > 1;

	if ((sized && part->size > UINT8_MAX) ||
	    whole->size + sized + part->size > sizeof(whole->bytes))
		return false;
	if (sized)
		whole->bytes[whole->size++] = (uint8_t)part->size;
	memcpy(whole->bytes + whole->size, part->bytes, part->size);
	whole->size += part->size;
	return true;
}

/* Takes the part at `*at`, and moves that past it. */
static bool take_part(const struct bundle *bundle, const struct blob *whole, size_t *at,
                      struct blob *part)
{
	if (*at >= whole->size)
		return false;
	part->size = bundle->count > 1 ? whole->bytes[(*at)++] : whole->size;
	if (part->size > whole->size - *at)
		return false;
	memcpy(part->bytes, whole->bytes + *at, part->size);
	*at += part->size;
	return true;
}

void path_set_up(struct path *path, bool up)
{
	path->transport->figures.paths_up += (uint64_t)up - path->up;
	path->up = up;
}

static void close_path(struct path *path)
{
	endpoint_close(path->endpoint);
	probe_end(&path->probe);
	path->endpoint = NULL;
	path->probing = false;
}

void bundle_close(struct endpoint *endpoint)
{
	struct bundle *bundle = bundle_of(endpoint);

	FOR_EACH_PATH(bundle, path) {
		path_set_up(path, false);
		path->transport->figures.paths--;
		timer_stop(&path->retry);
		close_path(path);
	}
	splits_free(bundle);
	hash_free_all(bundle->keys);
	free(bundle);
}

static int open_path(struct path *path, struct port_range ports, struct error *error)
{
	struct endpoint *base = &path->bundle->base;
	int status;

	path->transport->figures.paths++;
	status =
		endpoint_open(path->transport, &path->bundle->local, ports, &path->endpoint, error);
	if (status)
		return status;
	base->transport = base->transport ?: path->transport;
	/* Transfers are cut up here, so a limit that is only for speed applies to each piece. */
	base->size_limit =
		MIN(base->size_limit,
	            MIN(path->endpoint->provider_size_limit ?: path->endpoint->size_limit,
	                path->bundle->count * MIN(path->endpoint->size_limit, GIB)));
	return 0;
}

int bundle_open(struct loop *control, struct transport *const *transports, size_t count,
                const union socket_address *local, struct port_range ports,
                struct endpoint **opened, struct error *error)
{
	static const struct blob missing;
	struct bundle *bundle = calloc(1, sizeof(*bundle) + count * sizeof(*bundle->paths));
	bool fits = true;
	int status = 0;

	if (!bundle)
		return fail(error, -ENOMEM, "out of memory");
	/* Clients that send only small transfers are not all to meet on the peer's first card. */
	*bundle = (struct bundle){ { .size_limit = SIZE_MAX, .is_bundle = true },
		                   control,
		                   *local,
		                   .count = count,
		                   .first = clock_now() / MICROSECOND % count };
	FOR_EACH_PATH(bundle, path) {
		path->bundle = bundle;
		path->transport = transports[path - bundle->paths];
		status = open_path(path, ports, error) ?: status;
		fits &= join(bundle, &bundle->base.address,
		             path->endpoint ? &path->endpoint->address : &missing);
	}
	if (fits && bundle->base.transport) {
		if (status)
			log_print(&control->log, LOG_WARNING, "%s; going on with fewer paths",
			          error->text);
		*opened = &bundle->base;
		return 0;
	}
	bundle_close(&bundle->base);
	return status ?: fail(error, -EINVAL, "the addresses of %zu paths are too long", count);
}

int bundle_connect(struct endpoint *endpoint, const struct blob *address,
                   const union socket_address *remote, struct error *error)
{
	struct bundle *bundle = bundle_of(endpoint);
	int status = fail(error, -EPROTO, "the two sides have no path in common");
	bool any = false;
	struct blob part;
	size_t at = 0;

	bundle->remote = *remote;
	bundle->remote_address = *address;
	FOR_EACH_PATH(bundle, path) {
		if (!take_part(bundle, address, &at, &part))
			return fail(error, -EPROTO, "the other side's addresses are malformed");
		if (!path->endpoint)
			continue;
		if (!part.size || (status = endpoint_connect(path->endpoint, &part, remote, error)))
			close_path(path);
		any |= path->endpoint != NULL;
	}
	return any ? 0 : status;
}

/* Keys */

/* Registrations are cut alike on every card of a provider, so each gives the same address. */
int bundle_export(struct endpoint *endpoint, struct area *area, const char *memory,
                  enum access access, uint64_t *address, struct blob *key, struct error *error)
{
	struct bundle *bundle = bundle_of(endpoint);
	struct blob part;

	key->size = 0;
	FOR_EACH_PATH(bundle, path) {
		int status = 0;

		part.size = 0;
		if (path->endpoint)
			status = endpoint_export(path->endpoint, area, memory, access, address,
			                         &part, error);
		if (status)
			return status;
		if (!join(bundle, key, &part))
			return fail(error, -EINVAL, "the keys of %zu paths are too long",
			            bundle->count);
	}
	return 0;
}

int bundle_import_key(struct endpoint *endpoint, const struct blob *packed, uint64_t *key)
{
	struct bundle *bundle = bundle_of(endpoint);
	size_t size = bundle->count * sizeof(uint64_t), at = 0;
	uint64_t each[RAILS_MAX] = { 0 };
	struct bundle_key *known;
	struct blob part;

	FOR_EACH_PATH(bundle, path)
		if (!take_part(bundle, packed, &at, &part) ||
		    (path->endpoint &&
		     endpoint_import_key(path->endpoint, &part, &each[path - bundle->paths])))
			return -EPROTO;
	HASH_FIND(hh, bundle->keys, each, size, known);
	if (!known && (known = malloc(sizeof(*known) + size))) {
		memcpy(known->each, each, size);
		if (!hash_add(hh, bundle->keys, known->each, size, known)) {
			free(known);
			known = NULL;
		}
	}
	*key = (uintptr_t)known;
	return known ? 0 : -ENOMEM;
}

void bundle_expect(struct endpoint *endpoint)
{
	FOR_EACH_PATH(bundle_of(endpoint), path)
		if (path->endpoint)
			endpoint_expect(path->endpoint);
}

/* Trying the paths */

static void on_probed(void *context, int status)
{
	struct path *path = context;

	path->probing = false;
	path->failure = status;
	if (status)
		return;
	timer_stop(&path->retry);
	path_set_up(path, true);
	if (path->patience > PATIENCE_MIN)
		log_print(&path->bundle->control->log, LOG_NOTICE,
		          "the path to %s through %s is up again",
		          socket_address_format(&path->bundle->remote).text,
		          path->transport->info.domain);
}

/* The old endpoint stays if no new one is to be had, so that keys go on being imported. */
static void renew(struct path *path)
{
	struct bundle *bundle = path->bundle;
	struct endpoint *fresh = NULL;
	struct error ignored;
	struct blob part;
	size_t at = 0;

	for (const struct path *earlier = bundle->paths; earlier <= path; earlier++)
		take_part(bundle, &bundle->remote_address, &at, &part);
	if (endpoint_open(path->transport, &bundle->local, (struct port_range){ 0 }, &fresh,
	                  &ignored) ||
	    endpoint_connect(fresh, &part, &bundle->remote, &ignored)) {
		endpoint_close(fresh);
		return;
	}
	close_path(path);
	path->endpoint = fresh;
}

static void probe(struct path *path)
{
	timer_start(&path->retry, path->patience);
	if (path->probing)
		return;
	path->probing = true;
	probe_end(&path->probe);
	probe_start(&path->probe, path->bundle->control, path->endpoint,
	            path_remote(path, path->bundle->word), sizeof(uint64_t), on_probed, path);
}

/* A fresh SYN gets through sooner than one that TCP has backed off on. A card gives up by itself.
 */
static void try_again(void *context)
{
	struct path *path = context;

	if (path->patience == PATIENCE_MIN)
		log_print(&path->bundle->control->log, LOG_WARNING,
		          "the path to %s through %s is down",
		          socket_address_format(&path->bundle->remote).text,
		          path->transport->info.domain);
	if (!path->transport->info.pins)
		renew(path);
	path->patience = MIN(2 * path->patience, PATIENCE_MAX);
	probe(path);
}

void bundle_try_paths(struct endpoint *endpoint, struct remote word)
{
	if (!endpoint->is_bundle)
		return;
	bundle_of(endpoint)->word = word;
	FOR_EACH_PATH(bundle_of(endpoint), path) {
		if (!path->endpoint)
			continue;
		timer_init(&path->retry, path->bundle->control, try_again, path);
		path->patience = PATIENCE_MIN;
		probe(path);
	}
}

size_t bundle_paths_up(const struct endpoint *endpoint)
{
	size_t count = 0;

	if (!endpoint->is_bundle)
		return 1;
	FOR_EACH_PATH(bundle_of(endpoint), path)
		count += path->up;
	return count;
}

size_t bundle_paths_missing(const struct endpoint *endpoint)
{
	size_t count = 0;

	if (endpoint->is_bundle)
		FOR_EACH_PATH(bundle_of(endpoint), path)
			count += !path->endpoint;
	return count;
}

static bool has_stalled(const struct path *path, uint64_t limit)
{
	return path->queued && path->progress_at + limit < clock_now();
}

bool bundle_path_is_sound(const struct endpoint *endpoint, size_t index, uint64_t limit)
{
	const struct path *path = endpoint->is_bundle ? &bundle_of(endpoint)->paths[index] : NULL;

	return !path || (path->up && !has_stalled(path, limit));
}

bool bundle_has_stalled(const struct endpoint *endpoint, uint64_t limit)
{
	if (endpoint->is_bundle)
		FOR_EACH_PATH(bundle_of(endpoint), path)
			if (has_stalled(path, limit))
				return true;
	return false;
}
