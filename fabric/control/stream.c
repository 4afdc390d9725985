#include "fabric/control/stream.h"

#include <errno.h>
#include <event2/buffer.h>
#include <jansson.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>
#include <unistd.h>

/* OpenSSL 1.1.1 has no such option, and reports the end of a stream as a system call's error 0. */
#ifndef SSL_OP_IGNORE_UNEXPECTED_EOF
#define SSL_OP_IGNORE_UNEXPECTED_EOF 0
#endif

#define RECORD_SIZE (16 * KIB)
#define RECORDS_PER_ITERATION 64

struct tls {
	SSL_CTX *context;
	BIO_METHOD *sender;
	const struct key *keys;
	size_t key_count;
};

struct stream {
	SSL *ssl;
	const struct tls *tls;
	const struct key *key;
	struct event readable, writable;
	struct evbuffer *input, *output;
	size_t scanned; /* so much of the input has no newline */
	const struct stream_handler *handler;
	void (*on_secured)(void *context);
	void *context;
	int status; /* not 0 once it has failed */
	char why[128];
	bool connected, secured;
	bool unknown_key;
	bool in_handler, closed; /* closing from a handler frees only after it returns */
};

static unsigned give_secret(const struct key *key, unsigned char *secret, unsigned size)
{
	if (size < sizeof(key->secret))
		return 0;
	memcpy(secret, key->secret, sizeof(key->secret));
	return sizeof(key->secret);
}

static unsigned offer_key(SSL *ssl, const char *hint UNUSED, char *identity, unsigned identity_size,
                          unsigned char *secret, unsigned size)
{
	const struct stream *stream = SSL_get_app_data(ssl);

	snprintf(identity, identity_size, "%s", stream->key->identity);
	return give_secret(stream->key, secret, size);
}

static unsigned find_key(SSL *ssl, const char *identity, unsigned char *secret, unsigned size)
{
	struct stream *stream = SSL_get_app_data(ssl);

	for (size_t i = 0; identity && i < stream->tls->key_count; i++) {
		if (!strcmp(identity, stream->tls->keys[i].identity)) {
			stream->key = &stream->tls->keys[i];
			return give_secret(stream->key, secret, size);
		}
	}
	stream->unknown_key = true;
	return 0;
}

/* OpenSSL's own sockets use write(), which would raise SIGPIPE in a program that links us. */
static int send_record(BIO *bio, const char *data, int size)
{
	ssize_t sent = send(stream_fd(BIO_get_data(bio)), data, (size_t)size, MSG_NOSIGNAL);

	BIO_clear_retry_flags(bio);
	/* The end is left for the reading side to find, after the last words, such as a "bye". */
	if (sent < 0 && (errno == EPIPE || errno == ECONNRESET))
		return size;
	if (sent < 0 && BIO_sock_should_retry(-1))
		BIO_set_retry_write(bio);
	return (int)sent;
}

static long control_sender(BIO *bio UNUSED, int command, long number UNUSED, void *data UNUSED)
{
	return command == BIO_CTRL_FLUSH;
}

static bool set_sender(struct stream *stream)
{
	BIO *bio = BIO_new(stream->tls->sender);

	if (bio) {
		BIO_set_data(bio, stream);
		SSL_set0_wbio(stream->ssl, bio);
	}
	return bio;
}

static struct tls *tls_new(const SSL_METHOD *method)
{
	struct tls *tls = calloc(1, sizeof(*tls));

	if (!tls)
		return NULL;
	tls->context = SSL_CTX_new(method);
	tls->sender = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "dmafs");
	if (!tls->context || !tls->sender || !BIO_meth_set_write(tls->sender, send_record) ||
	    !BIO_meth_set_ctrl(tls->sender, control_sender) ||
	    !SSL_CTX_set_min_proto_version(tls->context, TLS1_3_VERSION) ||
	    !SSL_CTX_set_ciphersuites(tls->context, "TLS_AES_128_GCM_SHA256")) {
		tls_free(tls);
		return NULL;
	}
	SSL_CTX_set_mode(tls->context,
	                 SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
	SSL_CTX_set_options(tls->context, SSL_OP_NO_TICKET | SSL_OP_IGNORE_UNEXPECTED_EOF);
	SSL_CTX_set_session_cache_mode(tls->context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_num_tickets(tls->context, 0);
	SSL_CTX_set_read_ahead(tls->context, 1);
	return tls;
}

struct tls *tls_for_client(void)
{
	struct tls *tls = tls_new(TLS_client_method());

	if (tls) {
		SSL_CTX_set_psk_client_callback(tls->context, offer_key);
		/* No authority is trusted, so a certificate cannot stand in for the key. */
		SSL_CTX_set_verify(tls->context, SSL_VERIFY_PEER, NULL);
	}
	return tls;
}

struct tls *tls_for_server(const struct key *keys, size_t count)
{
	struct tls *tls = tls_new(TLS_server_method());

	if (tls) {
		SSL_CTX_set_psk_server_callback(tls->context, find_key);
		tls->keys = keys;
		tls->key_count = count;
	}
	return tls;
}

void tls_free(struct tls *tls)
{
	if (!tls)
		return;
	SSL_CTX_free(tls->context);
	BIO_meth_free(tls->sender);
	free(tls);
}

void stream_fail(struct stream *stream, int status, const char *why)
{
	if (stream->status)
		return;
	stream->status = status;
	snprintf(stream->why, sizeof(stream->why), "%s", why);
	event_active(&stream->readable, EV_READ, 0);
}

static void fail_in_tls(struct stream *stream)
{
	unsigned long code = ERR_peek_error();
	const char *reason = ERR_reason_error_string(code);
	char why[sizeof(stream->why)];

	/* A peer has no certificate to fall back on, so an unknown key fails its handshake. */
	if (stream->unknown_key || ERR_GET_REASON(code) == SSL_R_SSLV3_ALERT_HANDSHAKE_FAILURE) {
		stream_fail(stream, -EKEYREJECTED, "the keys differ");
		return;
	}
	snprintf(why, sizeof(why), "the other side does not speak dmafs (TLS: %s)",
	         reason ? reason : "failed");
	stream_fail(stream, -EPROTO, why);
}

/* Acts on an SSL call that made no progress. */
static void stalled(struct stream *stream, int result)
{
	int cause = errno;

	switch (SSL_get_error(stream->ssl, result)) {
	case SSL_ERROR_WANT_READ:
		break;
	case SSL_ERROR_WANT_WRITE:
		event_add(&stream->writable, NULL);
		break;
	case SSL_ERROR_SSL:
		fail_in_tls(stream);
		break;
	case SSL_ERROR_SYSCALL:
		if (cause) {
			stream_fail(stream, -cause, strerror(cause));
			break;
		}
		/* fall through */
	default:
		stream_fail(stream, -ECONNRESET, "the other side closed the connection");
	}
	ERR_clear_error();
}

/* SSL_get_error() would take an error that a program has left on its own thread for ours. */
static SSL *prepared(const struct stream *stream)
{
	if (ERR_peek_error())
		ERR_clear_error();
	errno = 0;
	return stream->ssl;
}

static void flush(struct stream *stream)
{
	while (stream->secured && !stream->status && evbuffer_get_length(stream->output)) {
		size_t size = MIN(evbuffer_get_length(stream->output), RECORD_SIZE);
		int sent = SSL_write(prepared(stream),
		                     evbuffer_pullup(stream->output, (ssize_t)size), (int)size);

		if (sent <= 0) {
			stalled(stream, sent);
			return;
		}
		evbuffer_drain(stream->output, (size_t)sent);
	}
}

static void deliver_lines(struct stream *stream)
{
	while (!stream->status && !stream->closed) {
		size_t size = evbuffer_get_length(stream->input);
		struct evbuffer_ptr end;
		json_t *message;

		if (stream->scanned == size)
			return;
		evbuffer_ptr_set(stream->input, &end, stream->scanned, EVBUFFER_PTR_SET);
		end = evbuffer_search_eol(stream->input, &end, NULL, EVBUFFER_EOL_LF);
		stream->scanned = end.pos < 0 ? size : 0;
		if (end.pos < 0) {
			if (size > MESSAGE_SIZE_MAX)
				stream_fail(stream, -EPROTO, "a control message is too long");
			return;
		}

		message = message_decode((char *)evbuffer_pullup(stream->input, end.pos + 1),
		                         (size_t)end.pos);
		evbuffer_drain(stream->input, (size_t)end.pos + 1);
		if (message)
			stream->handler->message(stream->context, message);
		else
			stream_fail(stream, -EPROTO,
			            "a control message is malformed, too long or too deep");
		json_decref(message);
	}
}

/* Takes only a few records, so that a busy stream cannot starve the loop. */
static void receive(struct stream *stream)
{
	char record[RECORD_SIZE];

	for (unsigned i = 0; i < RECORDS_PER_ITERATION; i++) {
		int size;

		if (stream->status || stream->closed)
			return;
		size = SSL_read(prepared(stream), record, sizeof(record));
		if (size <= 0) {
			stalled(stream, size);
			return;
		}
		if (evbuffer_add(stream->input, record, (size_t)size))
			stream_fail(stream, -ENOMEM, "out of memory");
		deliver_lines(stream);
		if (stream->closed || !SSL_has_pending(stream->ssl))
			return;
	}
	/* What TLS has read ahead will not make the socket readable. */
	event_add(&stream->writable, NULL);
}

static void shake_hands(struct stream *stream)
{
	int result = 0;

	if (!stream->connected) {
		getsockopt(stream_fd(stream), SOL_SOCKET, SO_ERROR, &result,
		           &(socklen_t){ sizeof(result) });
		if (result) {
			stream_fail(stream, -result, strerror(result));
			return;
		}
		stream->connected = true;
	}
	result = SSL_do_handshake(prepared(stream));
	if (result != 1)
		stalled(stream, result);
	else if (!SSL_session_reused(stream->ssl) || !stream->key)
		stream_fail(stream, -EKEYREJECTED, "the other side did not prove the key");
	else
		stream->secured = true;
	if (stream->secured && stream->on_secured)
		stream->on_secured(stream->context);
}

static void on_ready(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct stream *stream = context;

	stream->in_handler = true;
	if (!stream->status && !stream->secured)
		shake_hands(stream);
	flush(stream);
	if (!stream->status && stream->secured)
		receive(stream);
	if (stream->status && !stream->closed) {
		event_del(&stream->readable);
		event_del(&stream->writable);
		stream->handler->ended(stream->context, stream->status, stream->why);
	}
	stream->in_handler = false;
	if (stream->closed)
		stream_close(stream);
}

static struct stream *stream_new(struct loop *loop, struct tls *tls, int fd)
{
	struct stream *stream = calloc(1, sizeof(*stream));

	if (!stream) {
		close(fd);
		return NULL;
	}
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	event_assign(&stream->readable, loop->base, fd, EV_READ | EV_PERSIST, on_ready, stream);
	event_assign(&stream->writable, loop->base, fd, EV_WRITE, on_ready, stream);
	stream->tls = tls;
	stream->input = evbuffer_new();
	stream->output = evbuffer_new();
	stream->ssl = SSL_new(tls->context);
	if (!stream->input || !stream->output || !stream->ssl || !SSL_set_rfd(stream->ssl, fd) ||
	    !set_sender(stream) || !SSL_set_app_data(stream->ssl, stream) ||
	    event_add(&stream->readable, NULL)) {
		stream_close(stream);
		errno = ENOMEM;
		return NULL;
	}
	return stream;
}

struct stream *stream_connect(struct loop *loop, struct tls *tls, const struct key *key,
                              const union socket_address *to)
{
	int fd = socket(to->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct stream *stream = fd < 0 ? NULL : stream_new(loop, tls, fd);

	if (!stream)
		return NULL;
	stream->key = key;
	SSL_set_connect_state(stream->ssl);
	if (connect(fd, &to->any, socket_address_size(to)) && errno != EINPROGRESS)
		stream_fail(stream, -errno, strerror(errno));
	event_add(&stream->writable, NULL);
	return stream;
}

struct stream *stream_accept(struct loop *loop, struct tls *tls, int fd)
{
	struct stream *stream = stream_new(loop, tls, fd);

	if (stream) {
		stream->connected = true;
		SSL_set_accept_state(stream->ssl);
	}
	return stream;
}

void stream_set_handler(struct stream *stream, const struct stream_handler *handler, void *context)
{
	stream->handler = handler;
	stream->context = context;
}

void stream_when_secured(struct stream *stream, void (*secured)(void *context))
{
	stream->on_secured = secured;
}

void stream_close(struct stream *stream)
{
	if (!stream)
		return;
	stream->closed = true;
	if (stream->in_handler)
		return;
	event_del(&stream->readable);
	event_del(&stream->writable);
	SSL_free(stream->ssl);
	socket_end(stream_fd(stream));
	if (stream->input)
		evbuffer_free(stream->input);
	if (stream->output)
		evbuffer_free(stream->output);
	free(stream);
}

void stream_send_line(struct stream *stream, const char *line)
{
	size_t waiting = evbuffer_get_length(stream->output);

	if (stream->status)
		return;
	if (waiting > STREAM_BACKLOG_MAX)
		stream_fail(stream, -ENOBUFS, "the other side does not read its messages");
	else if (!line || evbuffer_add(stream->output, line, strlen(line)) ||
	         evbuffer_add(stream->output, "\n", 1))
		stream_fail(stream, -ENOMEM, "a control message could not be made");
	else if (!waiting)
		flush(stream);
}

void stream_send(struct stream *stream, message_t *message)
{
	char *line = message_encode(message);

	stream_send_line(stream, line);
	free(line);
	json_decref(message);
}

bool stream_connected(const struct stream *stream)
{
	return stream->connected;
}

const struct key *stream_key(const struct stream *stream)
{
	return stream->key;
}

int stream_fd(const struct stream *stream)
{
	return event_get_fd(&stream->readable);
}
