/*
 * raw-client HOST:PORT [KEY_FILE] <SCRIPT
 *
 * Says to a peer what a mount never would. Each line of the script is a command, followed by
 * " => OUTCOME" unless that is "ok". The first outcome that differs ends it with status 1.
 *
 *   use N                   go on with session N. The first is 0
 *   dial                    connect, and send no handshake
 *   connect [JSON]          connect, with these members in the handshake
 *   crowd COUNT             connect the next COUNT sessions, with this one's fabric address
 *   drop                    close the control stream, and keep the endpoint
 *   send TEXT               send the line as it is, and await the answer
 *   call JSON               send a request, and await its reply
 *   notify JSON             send a request that wants no reply
 *   together ARRAY          send these requests in one record, so that no timer runs between them
 *   repeat COUNT JSON       send it COUNT times, with "name" from COUNT down to 1, and then ping
 *   read FILE OFFSET SIZE   transfer with the last key told for FILE, or for "guard"
 *   write FILE OFFSET TEXT  likewise. FILE "*" takes every key told, and is ok if any is
 *   flood FILE OFFSET TEXT  write again and again for a moment, link or no link
 *
 * In a request, "@FILE" stands for the node of FILE in the root, and "grant":"@" for the last
 * grant. A request's outcome is ok, an error's name or "closed". A transfer's is ok or "refused",
 * but that of a read is the bytes, and that of "stat" is the length.
 */
#include "fabric/control/wire.h"
#include "tests/lib/raw_session.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define SESSIONS 2048
#define KEYS 64
#define BATCH 5000
#define FLOOD_TIME (300 * MILLISECOND)

struct told_key {
	char file[NAME_MAX + 1];
	struct remote remote;
};

struct script {
	struct fixture fixture;
	struct raw_session sessions[SESSIONS], *session;
	struct told_key keys[KEYS];
	size_t key_count;
	char file[NAME_MAX + 1]; /* that a request last named */
	json_int_t grant;
	char outcome[256];
	struct area area;
	struct transfer transfer;
	bool in_flight;
	int transfer_status;
};

static uint64_t take_number(char **text)
{
	const char *word = strsep(text, " ");

	MUST(word);
	return strtoull(word, NULL, 0);
}

static json_t *parse(const char *text)
{
	json_t *json = json_loads(text ? text : "{}", 0, NULL);

	if (!json)
		errx(1, "not JSON: %s", text);
	return json;
}

static void keep_key(struct script *script, const char *file, const json_t *json)
{
	struct told_key *told = &script->keys[script->key_count++ % KEYS];
	struct wire_extent extent;

	MUST(!wire_extent_decode(json, &extent));
	MUST(!endpoint_import_key(script->session->endpoint, &extent.key, &told->remote.key));
	told->remote.address = extent.address;
	snprintf(told->file, sizeof(told->file), "%s", file);
}

/* Keeps what the peer's answer tells, and takes its reference. */
static const char *judge(struct script *script, json_t *answer)
{
	const char *error = text_of(answer, "error");
	struct wire_layout layout;

	if (json_object_get(answer, "guard") && script->session->endpoint)
		keep_key(script, "guard", json_object_get(answer, "guard"));
	if (!wire_layout_decode(json_object_get(answer, "layout"), &layout)) {
		script->grant = (json_int_t)layout.grant;
		if (layout.extent_count)
			keep_key(script, script->file,
			         json_array_get(json_object_get(json_object_get(answer, "layout"),
			                                        "extents"),
			                        0));
	}
	free(layout.extents);
	snprintf(script->outcome, sizeof(script->outcome), "%s",
	         answer ? *error ? error : "ok" : "closed");
	json_decref(answer);
	return script->outcome;
}

/* Recalls go unanswered, unless the script answers them. */
static json_t *await_reply(struct raw_session *session)
{
	json_t *message;

	while ((message = raw_receive(session)) && json_object_get(message, "op"))
		json_decref(message);
	return message;
}

static json_t *ask(struct raw_session *session, json_t *request)
{
	raw_request(session, request);
	return await_reply(session);
}

static json_int_t look_up(struct script *script, const char *file)
{
	json_t *reply = ask(script->session,
	                    json_pack("{sssiss}", "op", "lookup", "node", ROOT_NODE, "name", file));
	struct attributes attributes;

	if (wire_attributes_decode(json_object_get(reply, "attributes"), &attributes))
		errx(1, "cannot look up %s", file);
	json_decref(reply);
	snprintf(script->file, sizeof(script->file), "%s", file);
	return (json_int_t)attributes.node;
}

static json_t *fill_in(struct script *script, json_t *request)
{
	const char *name;
	json_t *value;

	json_object_foreach(request, name, value) {
		const char *string = json_string_value(value);

		if (string && *string == '@')
			json_object_set_new(request, name,
			                    json_integer(string[1] ? look_up(script, string + 1)
			                                           : script->grant));
	}
	return request;
}

static void select_session(struct script *script, uint64_t index)
{
	MUST(index < SESSIONS);
	script->session = &script->sessions[index];
	if (!script->session->fixture)
		raw_init(script->session, &script->fixture);
}

static const char *do_use(struct script *script, char *text)
{
	select_session(script, take_number(&text));
	return "ok";
}

static const char *do_dial(struct script *script, char *text UNUSED)
{
	raw_dial(script->session);
	return "ok";
}

static const char *do_connect(struct script *script, char *text)
{
	raw_dial(script->session);
	return judge(script, raw_attach(script->session, parse(text)));
}

static const char *do_crowd(struct script *script, char *text)
{
	const struct endpoint *shared = script->session->endpoint;

	MUST(shared);
	for (uint64_t left = take_number(&text); left; left--) {
		json_t *changes =
			json_pack("{so}", "address", wire_blob_encode(endpoint_address(shared)));

		select_session(script, (uint64_t)(script->session - script->sessions) + 1);
		raw_dial(script->session);
		if (strcmp(judge(script, raw_attach(script->session, changes)), "ok") != 0)
			break;
	}
	return script->outcome;
}

static const char *do_drop(struct script *script, char *text UNUSED)
{
	raw_drop(script->session);
	return "ok";
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the table of commands fixes the type. */
static const char *do_send(struct script *script, char *text)
{
	MUST(script->session->stream);
	stream_send_line(script->session->stream, text ? text : "");
	script->session->channel.sent++;
	return judge(script, await_reply(script->session));
}

static const char *do_call(struct script *script, char *text)
{
	json_t *request = fill_in(script, parse(text)), *reply;
	bool stat = !strcmp(text_of(request, "op"), "stat");
	struct attributes attributes;

	MUST(script->session->stream);
	reply = ask(script->session, request);
	stat = stat && !wire_attributes_decode(json_object_get(reply, "attributes"), &attributes);
	judge(script, reply);
	if (stat)
		snprintf(script->outcome, sizeof(script->outcome), "%ju",
		         (uintmax_t)attributes.length);
	return script->outcome;
}

static const char *do_notify(struct script *script, char *text)
{
	channel_send(&script->session->channel, fill_in(script, parse(text)));
	return "ok";
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the table of commands fixes the type. */
static const char *do_together(struct script *script, char *text)
{
	json_t *requests = parse(text), *request;
	size_t index, size;
	char *lines;
	FILE *out = open_memstream(&lines, &size);

	MUST(out && json_array_size(requests) && script->session->stream);
	json_array_foreach(requests, index, request) {
		json_object_set_new(request, "ack", json_integer(0));
		fputc('\n', out);
		MUST(!json_dumpf(fill_in(script, request), out, JSON_COMPACT));
	}
	MUST(!fclose(out));
	stream_send_line(script->session->stream, lines + 1);
	script->session->channel.sent += json_array_size(requests);
	free(lines);
	json_decref(requests);
	return "ok";
}

/* Many lines go as one, which spares both sides a TLS record and a system call for each. */
static const char *do_repeat(struct script *script, char *text)
{
	struct raw_session *session = script->session;
	uint64_t left = take_number(&text);
	json_t *model = fill_in(script, parse(text));
	char *members = message_encode(model);

	while (left) {
		char *lines;
		size_t size;
		FILE *out = open_memstream(&lines, &size);

		MUST(out && members && session->stream);
		for (unsigned i = 0; i < BATCH && left; i++, session->channel.sent++)
			fprintf(out, "\n{\"ack\":0,\"name\":\"%ju\",%s", (uintmax_t)left--,
			        members + 1);
		MUST(!fclose(out));
		stream_send_line(session->stream, lines + 1);
		free(lines);
		judge(script, ask(session, json_pack("{ss}", "op", "ping")));
	}
	free(members);
	json_decref(model);
	return script->outcome;
}

static void on_transferred(struct transfer *transfer, int status)
{
	struct script *script = CONTAINER_OF(transfer, struct script, transfer);

	script->in_flight = false;
	script->transfer_status = status;
	loop_stop(&script->fixture.loop);
}

/* Returns -EAGAIN if there was no link until `deadline`. */
static int transfer(struct script *script, struct transfer wanted, uint64_t deadline)
{
	int status;

	script->transfer = wanted;
	script->transfer.area = &script->area;
	script->transfer.memory = script->area.memory;
	script->transfer.done = on_transferred;
	while ((status = endpoint_post(script->session->endpoint, &script->transfer)) == -EAGAIN &&
	       clock_now() < deadline)
		fixture_run(&script->fixture, clock_now() + MILLISECOND);
	if (status)
		return status;

	deadline = fixture_deadline();
	for (script->in_flight = true; script->in_flight;)
		if (!fixture_run(&script->fixture, deadline))
			errx(1, "a transfer never ends");
	return script->transfer_status;
}

/* Takes FILE and OFFSET, and gives the places that they stand for, the last told first. */
static size_t take_places(const struct script *script, char **text, struct remote places[KEYS])
{
	const char *file = strsep(text, " ");
	uint64_t offset = take_number(text);
	bool all = !strcmp(file, "*");
	size_t count = 0;

	MUST(*text && script->key_count <= KEYS);
	for (size_t i = script->key_count; i-- && (all || !count);) {
		if (all || !strcmp(script->keys[i].file, file)) {
			places[count] = script->keys[i].remote;
			places[count++].address += offset;
		}
	}
	return count;
}

static const char *do_read(struct script *script, char *text)
{
	struct remote places[KEYS];
	size_t size;

	MUST(take_places(script, &text, places));
	size = take_number(&text);
	MUST(size < script->area.size);
	memset(script->area.memory, 0, script->area.size);
	if (transfer(script, (struct transfer){ .size = size, .remote = places[0] },
	             fixture_deadline()))
		return "refused";
	return script->area.memory;
}

/* Writes to each place once, and then again until `until`. */
static const char *write_places(struct script *script, char *text, uint64_t until)
{
	struct remote places[KEYS];
	size_t count = take_places(script, &text, places);
	struct transfer wanted = { .write = true, .size = strlen(text) };
	bool landed = false;

	MUST(count && wanted.size <= script->area.size);
	memcpy(script->area.memory, text, wanted.size);
	for (size_t i = 0; i < count || clock_now() < until; i++) {
		int status;

		wanted.remote = places[i % count];
		status = transfer(script, wanted, until ? until : fixture_deadline());
		if (status == -EAGAIN && !until)
			return "no link";
		landed |= !status;
	}
	return landed ? "ok" : "refused";
}

static const char *do_write(struct script *script, char *text)
{
	return write_places(script, text, 0);
}

static const char *do_flood(struct script *script, char *text)
{
	return write_places(script, text, clock_now() + FLOOD_TIME);
}

static const char *run(struct script *script, const char *verb, char *text)
{
	static const struct {
		const char *verb;
		const char *(*run)(struct script *script, char *text);
	} commands[] = {
		{ "use", do_use },           { "dial", do_dial },     { "connect", do_connect },
		{ "crowd", do_crowd },       { "drop", do_drop },     { "send", do_send },
		{ "call", do_call },         { "notify", do_notify }, { "repeat", do_repeat },
		{ "read", do_read },         { "write", do_write },   { "flood", do_flood },
		{ "together", do_together },
	};

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcmp(verb, commands[i].verb))
			return commands[i].run(script, text);
	errx(2, "unknown command: %s", verb);
}

static void run_line(struct script *script, char *line)
{
	char *arrow = strstr(line, " => "), shown[200];
	const char *expected = "ok", *verb, *outcome;

	if (arrow) {
		*arrow = '\0';
		expected = arrow + strlen(" => ");
	}
	snprintf(shown, sizeof(shown), "%s", line);
	verb = strsep(&line, " ");
	outcome = run(script, verb, line);
	if (strcmp(outcome, expected) != 0)
		errx(1, "%s: got '%s', not '%s'", shown, outcome, expected);
}

int main(int argc, char **argv)
{
	static struct script script;
	static char memory[4096];
	size_t capacity = 0;
	char *line = NULL;

	if (argc < 2 || argc > 3)
		errx(2, "usage: raw-client HOST:PORT [KEY_FILE] <SCRIPT");
	fixture_init(&script.fixture, false, argv[1], argv[2]);
	script.area = (struct area){ .memory = memory, .size = sizeof(memory) };
	select_session(&script, 0);

	while (getline(&line, &capacity, stdin) > 0) {
		line[strcspn(line, "\n")] = '\0';
		if (*line && *line != '#')
			run_line(&script, line);
	}
	free(line);
	for (size_t i = 0; i < SESSIONS; i++)
		if (script.sessions[i].fixture)
			raw_destroy(&script.sessions[i]);
	area_revoke(&script.area);
	fixture_destroy(&script.fixture);
	return 0;
}
