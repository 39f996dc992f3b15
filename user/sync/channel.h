/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Authenticates and encrypts one connection's messages. It has no socket.
 *
 * Each side first sends a hello, with a public key that it uses only once. The connection's keys
 * come from both hellos, their X25519 secret and the key in common. So nothing that was recorded
 * fits another connection, or can be read once the key has leaked. Then each message is its size
 * and a ChaCha20-Poly1305 box, whose nonce counts the messages.
 */
#pragma once

#include <event2/buffer.h>
#include <sodium.h>

#include "sync/key.h"
#include "sync/wire.h"

#define MESSAGE_MAX 65536

/* Every version begins with the first two. */
struct hello {
	char magic[12];
	uint32_t version;
	uint8_t public_key[crypto_scalarmult_BYTES];
};

struct direction {
	uint8_t key[crypto_aead_chacha20poly1305_ietf_KEYBYTES];
	uint64_t messages;
};

struct channel {
	const struct sync_key *key;
	bool dials;
	bool greeted; /* the other side's hello has come, so messages can be sent */
	struct hello hello;
	uint8_t secret_key[crypto_scalarmult_SCALARBYTES];
	struct direction in;
	struct direction out;
};

enum channel_event {
	CHANNEL_FAILED = -1, /* for good */
	CHANNEL_WAITS, /* for more input */
	CHANNEL_GREETED,
	CHANNEL_MESSAGE,
};

/* Where a message is read to. */
struct message_room {
	_Alignas(uint64_t) uint8_t bytes[MESSAGE_MAX];
};

void channel_begin(struct channel *channel, const struct sync_key *key, bool dials,
		   struct evbuffer *out);
enum channel_event channel_read(struct channel *channel, struct evbuffer *in,
				struct message_room *room, struct message *message,
				struct error *err);
/* Up to MESSAGE_MAX bytes. */
void channel_write(struct channel *channel, struct evbuffer *out, struct message message);
/* In as many messages as they need. */
void channel_write_records(struct channel *channel, struct evbuffer *out,
			   const struct records *records);

/* Whether the other side has shown that it has the key. */
static inline bool channel_is_proven(const struct channel *channel)
{
	return channel->in.messages;
}
