/* The library's own options, and the types of their values. */
#include "fabric/base/address.h"
#include "fabric/base/options.h"
#include "fabric/base/quantity.h"
#include "fabric/base/settings.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static int parse_text(const char *text, void *field, struct error *error)
{
	char *copy = strdup(text);

	if (!copy)
		return fail(error, -ENOMEM, "out of memory");
	free(*(char **)field);
	*(char **)field = copy;
	return 0;
}

static int parse_path(const char *text, void *field, struct error *error)
{
	if (strlen(text) >= PATH_MAX)
		return fail(error, -EINVAL, "the path is longer than %d bytes", PATH_MAX - 1);
	return parse_text(text, field, error);
}

static int parse_size(const char *text, void *field, struct error *error)
{
	return size_parse(text, field, error);
}

static int parse_boolean(const char *text, void *field, struct error *error)
{
	static const char *const words[] = { "no", "yes", "off", "on", "false", "true", "0", "1" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (!strcasecmp(text, words[i])) {
			*(bool *)field = i % 2;
			return 0;
		}
	}
	return fail(error, -EINVAL, "\"%.80s\" is neither yes nor no", text);
}

static int parse_timeout(const char *text, void *field, struct error *error)
{
	uint64_t timeout;
	int result = duration_parse(text, &timeout, error);

	if (result)
		return result;
	if (timeout < TIMEOUT_MIN || timeout > TIMEOUT_MAX)
		return fail(error, -EINVAL, "\"%.80s\" is not between 100ms and 1h", text);
	*(uint64_t *)field = timeout;
	return 0;
}

static int parse_address(const char *text, void *field, struct error *error)
{
	return address_parse(text, field, error);
}

static bool scan_range(const char *text, uint64_t *first, uint64_t *last)
{
	if (!number_scan(&text, first))
		return false;
	*last = *first;
	if (!*text)
		return true;
	text += strspn(text, " ");
	return *text == '-' && number_parse(text + 1 + strspn(text + 1, " "), UINT16_MAX, last);
}

static int parse_ports(const char *text, void *field, struct error *error)
{
	uint64_t first = 0, last = 0;

	if (strcasecmp(text, "any") != 0 &&
	    (!scan_range(text, &first, &last) || !first || first > last || last > UINT16_MAX))
		return fail(error, -EINVAL,
		            "\"%.80s\" is not a range of ports from 1 to 65535, such as 7500-7599",
		            text);
	*(struct port_range *)field = (struct port_range){ (uint16_t)first, (uint16_t)last };
	return 0;
}

/* Only the form: which providers exist is known once the transport is loaded. */
static int check_providers(const char *text, struct error *error)
{
	const char *at = text;
	int count = 0;

	do {
		const char *name = at;

		while (isalnum((unsigned char)*at) || (*at && strchr("_-;", *at)))
			at++;
		if (at == name || *name == ';' || at[-1] == ';' || (*at && *at != '+'))
			return fail(error, -EINVAL,
			            "\"%.80s\" is not auto, a name, or names joined by +, such as "
			            "verbs+tcp",
			            text);
		if (at - name == 4 && !strncasecmp(name, "auto", 4))
			return fail(error, -EINVAL, "auto cannot be part of a list");
		if (++count > PROVIDERS_MAX)
			return fail(error, -EINVAL, "a list has at most %d names", PROVIDERS_MAX);
	} while (*at++);
	return 0;
}

static int parse_provider(const char *text, void *field, struct error *error)
{
	int result = strcasecmp(text, "auto") ? check_providers(text, error) : 0;

	if (!result)
		result = parse_text(text, field, error);
	if (result)
		return result;
	/* libfabric ignores the case of a provider's name, so those who compare it need not. */
	for (char *letter = *(char **)field; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	return 0;
}

static int parse_domain(const char *text, void *field, struct error *error)
{
	const char *at = text;
	int count = 0;

	if (strlen(text) >= DOMAIN_TEXT_MAX)
		return fail(error, -EINVAL, "it has at most %d bytes", DOMAIN_TEXT_MAX - 1);
	do {
		size_t size = strcspn(at, "+");

		if (!size || strcspn(at, ", \t") < size)
			return fail(error, -EINVAL,
			            "\"%.80s\" is not all, a name, or names joined by +, such as "
			            "mlx5_0+mlx5_1",
			            text);
		if (size == 3 && !strncasecmp(at, "all", 3) && strchr(text, '+'))
			return fail(error, -EINVAL, "all cannot be part of a list");
		if (++count > RAILS_MAX)
			return fail(error, -EINVAL, "a list has at most %d names", RAILS_MAX);
		at += size;
	} while (*at++);
	return parse_text(strcasecmp(text, "all") ? text : "all", field, error);
}

static int parse_lanes(const char *text, void *field, struct error *error)
{
	uint64_t lanes = 0;

	if (strcasecmp(text, "auto") != 0 && (!number_parse(text, RAILS_MAX, &lanes) || !lanes))
		return fail(error, -EINVAL, "\"%.80s\" is not auto, or a number from 1 to %d", text,
		            RAILS_MAX);
	*(uint64_t *)field = lanes;
	return 0;
}

const struct option_type option_text = { "NAME", parse_text, true };
const struct option_type option_path = { "PATH", parse_path, true };
const struct option_type option_size = { "SIZE", parse_size, false };
const struct option_type option_boolean = { NULL, parse_boolean, false };
static const struct option_type timeout_type = { "DURATION", parse_timeout, false };
static const struct option_type address_type = { "HOST[:PORT]", parse_address, false };
static const struct option_type ports_type = { "FIRST-LAST", parse_ports, false };
static const struct option_type provider_type = { "NAME[+NAME...]", parse_provider, true };
static const struct option_type domain_type = { "NAME[+NAME...]", parse_domain, true };
static const struct option_type lanes_type = { "COUNT", parse_lanes, false };

#define FABRIC(field) offsetof(struct fabric_settings, field)
#define SERVER(field) offsetof(struct server_settings, field)

const struct option_row fabric_options[] = {
	{ "provider", &provider_type, FABRIC(provider), "auto", "libfabric providers, best first" },
	{ "domain", &domain_type, FABRIC(domain), NULL, "cards, as libfabric domains, or all" },
	{ "lanes", &lanes_type, FABRIC(lanes), "auto",
	  "threads that move data; auto is one a card" },
	{ "key_file", &option_path, FABRIC(key_file), NULL,
	  "the shared secret, if not the default key" },
	{ "timeout", &timeout_type, FABRIC(timeout), "10s", "deadline of every remote call" },
	{ 0 },
};

const struct option_row server_options[] = {
	{ "listen", &address_type, SERVER(listen), "127.0.0.1:7433", "where to listen" },
	{ "pool", &option_size, SERVER(pool), NULL, "memory in which mounts may create files" },
	{ "read_key_file", &option_path, SERVER(read_key_file), NULL,
	  "a second secret, which grants reading only" },
	{ "data_ports", &ports_type, SERVER(data_ports), "any", "ports of tcp's data endpoints" },
	{ 0 },
};
