#include "fabric/transport/network.h"

#include "fabric/transport/driver.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Hardware first. shm and udp are left out: they hang or lie when the other side dies. */
#define AUTOMATIC "efa-direct+efa+cxi+verbs+tcp"
#define FALLBACK "tcp"

struct choice {
	struct transport *first, *other_family;
	char *domain;
};

struct network {
	struct loop *loop;
	bool target;
	size_t count;
	struct choice choices[NETWORK_CHOICES_MAX];
};

static int open_transport(struct network *network, const char *name, const char *domain, int family,
                          struct transport **transport, struct error *error)
{
	struct transport_request request = { name, domain, family, network->target };

	return transport_open(&ofi_driver, network->loop, &request, transport, error);
}

static int add_choice(struct network *network, const char *name, const char *domain, int family,
                      struct error *error)
{
	struct choice *choice = &network->choices[network->count];
	int status = open_transport(network, name, domain, family, &choice->first, error);

	/* The domain was meant for the card that came first. */
	if (status == -ENODEV && network->count && !strcmp(name, FALLBACK)) {
		domain = NULL;
		status = open_transport(network, name, domain, family, &choice->first, error);
	}
	if (status)
		return status;
	network->count++;
	choice->domain = domain ? strdup(domain) : NULL;
	return domain && !choice->domain ? fail(error, -ENOMEM, "out of memory") : 0;
}

static int add_choices(struct network *network, const struct fabric_settings *settings, int family,
                       struct error *error)
{
	bool automatic = !strcmp(settings->provider, "auto");
	char *names = strdup(automatic ? AUTOMATIC : settings->provider), *rest = names, *name;
	struct error causes = { "" };
	int status = -ENOMEM;

	if (!names)
		return fail(error, status, "out of memory");
	while (network->count < NETWORK_CHOICES_MAX && (name = strsep(&rest, "+"))) {
		int result = add_choice(network, name, settings->domain, family, error);

		if (!result || (automatic && result == -ENODATA && rest))
			continue;
		status = result;
		error_format(&causes, "%s%s%s", causes.text, *causes.text ? "; " : "", error->text);
		if (status == -ELIBACC)
			break;
	}
	free(names);

	if (!network->count)
		return fail(error, status, "%s", causes.text);
	if (*causes.text)
		log_print(&network->loop->log, LOG_WARNING, "%s; going on with %s", causes.text,
		          network->choices[0].first->info.name);
	return 0;
}

int network_open(struct loop *loop, const struct fabric_settings *settings, int family, bool target,
                 struct network **opened, struct error *error)
{
	struct network *network = calloc(1, sizeof(*network));
	int status;

	if (!network)
		return fail(error, -ENOMEM, "out of memory");
	network->loop = loop;
	network->target = target;
	status = add_choices(network, settings, family, error);
	if (status) {
		network_close(network);
		return status;
	}
	*opened = network;
	return 0;
}

void network_close(struct network *network)
{
	if (!network)
		return;
	while (network->count--) {
		struct choice *choice = &network->choices[network->count];

		if (choice->other_family)
			transport_close(choice->other_family);
		transport_close(choice->first);
		free(choice->domain);
	}
	free(network);
}

size_t network_count(const struct network *network)
{
	return network->count;
}

struct transport *network_choice(const struct network *network, size_t index)
{
	return network->choices[index].first;
}

int network_transport(struct network *network, size_t index, int family,
                      struct transport **transport, struct error *error)
{
	struct choice *choice = &network->choices[index];
	int status = 0;

	*transport = choice->first;
	if (choice->first->family == AF_UNSPEC || choice->first->family == family)
		return 0;
	if (!choice->other_family)
		status = open_transport(network, choice->first->info.name, choice->domain, family,
		                        &choice->other_family, error);
	*transport = choice->other_family;
	return status;
}
