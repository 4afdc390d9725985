/*
 * mock-peer HOST:PORT FOLDER
 *
 * A peer that says what it is told to, until SIGTERM. It serves one connection at a time on tcp,
 * resumes no session, and prints its address once it listens. Each time, it reads from FOLDER:
 *
 *   greeting, welcome  a JSON object, whose members replace those of that message
 *   OP                 the members of the reply to the request OP, as text, after "re" and "ack".
 *                      After a first "!" comes the whole line. The first MEMORY stands for the
 *                      address and the key of 4 KiB of the letter m
 *   OP.NAME            the same, in place of OP, for a request with that "name"
 *
 * A request that has no file gets a reply with no more members.
 */
#include "fabric/control/wire.h"
#include "tests/lib/fixture.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PROVIDER "tcp"
#define PLACEHOLDER "MEMORY"

struct mock {
	struct fixture fixture;
	struct stream *stream;
	struct endpoint *endpoint; /* NULL during the handshake */
	json_int_t received;
	struct area guard, data;
};

static void hang_up(struct mock *mock)
{
	endpoint_close(mock->endpoint);
	stream_close(mock->stream);
	mock->endpoint = NULL;
	mock->stream = NULL;
	mock->received = 0;
}

static struct wire_extent export(struct mock *mock, struct area *area)
{
	struct wire_extent extent = { .size = area->size };
	struct error error;

	MUST(!endpoint_export(mock->endpoint, area, area->memory, ACCESS_WRITE, &extent.address,
	                      &extent.key, &error));
	return extent;
}

static void send_changed(struct mock *mock, const char *file, json_t *message)
{
	json_object_update_new(message, json_load_file(file, 0, NULL));
	stream_send(mock->stream, message);
}

static void welcome(struct mock *mock, const json_t *handshake)
{
	struct attributes root = {
		.node = ROOT_NODE, .mode = S_IFDIR | 0777, .links = 2, .uid = OWNER_UNSET
	};
	struct wire_extent guard;

	mock->endpoint = fixture_endpoint(&mock->fixture, PROVIDER, mock->stream);
	fixture_join(mock->endpoint, mock->stream, handshake);
	guard = export(mock, &mock->guard);
	send_changed(mock, "welcome",
	             json_pack("{sososiso}", "address",
	                       wire_blob_encode(endpoint_address(mock->endpoint)), "guard",
	                       wire_extent_encode(&guard), "seed", 0, "root",
	                       wire_attributes_encode(&root)));
}

static void print_members(struct mock *mock, FILE *out, const char *text)
{
	const char *place = strstr(text, PLACEHOLDER);
	struct wire_extent data = export(mock, &mock->data);
	char key[HEX_SIZE(sizeof(data.key.bytes))];

	hex_encode(key, data.key.bytes, data.key.size);
	if (place)
		fprintf(out, ",%.*s%jd,\"%s\"%s", (int)(place - text), text, (intmax_t)data.address,
		        key, place + strlen(PLACEHOLDER));
	else if (*text)
		fprintf(out, ",%s", text);
}

/* Returns the file's first line, to be freed, or NULL if it has none. */
static char *read_line(const char *path)
{
	FILE *file = fopen(path, "re");
	size_t capacity = 0;
	char *line = NULL;

	if (!file)
		return NULL;
	if (getline(&line, &capacity, file) > 0) {
		line[strcspn(line, "\n")] = '\0';
	} else {
		free(line);
		line = NULL;
	}
	fclose(file);
	return line;
}

static char *read_reply(const json_t *request)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s.%s", text_of(request, "op"), text_of(request, "name"));
	return read_line(path) ?: read_line(text_of(request, "op"));
}

static void reply(struct mock *mock, const json_t *request, json_int_t id)
{
	char *text = read_reply(request), *line;
	size_t size;
	FILE *out = open_memstream(&line, &size);

	MUST(out);
	if (text && *text == '!') {
		fputs(text + 1, out);
	} else {
		fprintf(out, "{\"re\":%lld,\"ack\":%lld", id, mock->received);
		print_members(mock, out, text ? text : "");
		fputc('}', out);
	}
	MUST(!fclose(out));
	stream_send_line(mock->stream, line);
	free(line);
	free(text);
}

static void on_message(void *context, json_t *message)
{
	json_int_t id = json_integer_value(json_object_get(message, "id"));
	struct mock *mock = context;

	if (!mock->endpoint) {
		welcome(mock, message);
		return;
	}
	mock->received++;
	if (id)
		reply(mock, message, id);
}

static void on_ended(void *context, int status UNUSED, const char *why UNUSED)
{
	hang_up(context);
}

static void on_acceptable(evutil_socket_t listener, short what UNUSED, void *context)
{
	static const struct stream_handler handler = { on_message, on_ended };
	struct mock *mock = context;
	const struct transport_info *info =
		transport_info(fixture_transport(&mock->fixture, PROVIDER));
	int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd < 0)
		return;
	hang_up(mock);
	mock->stream = stream_accept(&mock->fixture.loop, mock->fixture.tls, fd);
	MUST(mock->stream);
	stream_set_handler(mock->stream, &handler, mock);
	send_changed(mock, "greeting",
	             json_pack("{sisss[{ssss}]}", "dmafs", PROTOCOL_VERSION, "instance", "0",
	                       "providers", "name", info->name, "wire", info->wire));
}

static void on_signal(evutil_socket_t number UNUSED, short what UNUSED, void *context)
{
	loop_stop(context);
}

int main(int argc, char **argv)
{
	static uint64_t guard[GUARD_WORDS];
	static char data[4096];
	static struct mock mock = { .guard = { (char *)guard, sizeof(guard), NULL },
		                    .data = { data, sizeof(data), NULL } };
	union socket_address *address = &mock.fixture.address;
	struct event acceptable, terminated;
	int listener;

	if (argc != 3)
		errx(2, "usage: mock-peer HOST:PORT FOLDER");
	for (unsigned i = 0; i < GUARD_WORDS; i++)
		guard[i] = guard_word(0, i);
	memset(data, 'm', sizeof(data));
	fixture_init(&mock.fixture, true, argv[1], NULL);
	fixture_transport(&mock.fixture, PROVIDER);
	MUST(!chdir(argv[2]));

	listener = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	MUST(listener >= 0 && !bind(listener, &address->any, socket_address_size(address)) &&
	     !listen(listener, SOMAXCONN));
	*address = socket_local_address(listener);
	event_assign(&acceptable, mock.fixture.loop.base, listener, EV_READ | EV_PERSIST,
	             on_acceptable, &mock);
	evsignal_assign(&terminated, mock.fixture.loop.base, SIGTERM, on_signal,
	                &mock.fixture.loop);
	MUST(!event_add(&acceptable, NULL) && !event_add(&terminated, NULL));
	dprintf(STDOUT_FILENO, "%s\n", socket_address_format(address).text);
	loop_run(&mock.fixture.loop);

	event_del(&acceptable);
	event_del(&terminated);
	close(listener);
	hang_up(&mock);
	area_revoke(&mock.guard);
	area_revoke(&mock.data);
	fixture_destroy(&mock.fixture);
	return 0;
}
