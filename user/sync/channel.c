// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "sync/channel.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define MAGIC "halbach sync"
#define TAG_SIZE crypto_aead_chacha20poly1305_ietf_ABYTES

/* It is authenticated, but not encrypted. */
struct head {
	uint32_t type;
	uint32_t size; /* of the records */
};

struct nonce {
	uint8_t bytes[crypto_aead_chacha20poly1305_ietf_NPUBBYTES];
};

void channel_begin(struct channel *channel, const struct sync_key *key, bool dials,
		   struct evbuffer *out)
{
	*channel = (struct channel){ key, dials, .hello.version = SYNC_VERSION };
	memcpy(channel->hello.magic, MAGIC, sizeof(channel->hello.magic));
	crypto_kx_keypair(channel->hello.public_key, channel->secret_key);
	evbuffer_add(out, &channel->hello, sizeof(channel->hello));
}

static int channel_derive_keys(struct channel *channel, const struct hello *theirs)
{
	struct {
		struct hello hellos[2]; /* first that of the one who dials */
		uint8_t secret[crypto_scalarmult_BYTES];
	} material;
	uint8_t keys[2][sizeof(channel->in.key)];

	material.hellos[!channel->dials] = channel->hello;
	material.hellos[channel->dials] = *theirs;
	if (crypto_scalarmult(material.secret, channel->secret_key, theirs->public_key))
		return -1;
	crypto_generichash((uint8_t *)keys, sizeof(keys), (const uint8_t *)&material,
			   sizeof(material), channel->key->bytes, sizeof(channel->key->bytes));
	memcpy(channel->out.key, keys[!channel->dials], sizeof(keys[0]));
	memcpy(channel->in.key, keys[channel->dials], sizeof(keys[0]));
	sodium_memzero(keys, sizeof(keys));
	sodium_memzero(&material, sizeof(material));
	sodium_memzero(channel->secret_key, sizeof(channel->secret_key));
	return 0;
}

static enum channel_event channel_read_hello(struct channel *channel, struct evbuffer *in,
					     struct error *err)
{
	struct hello hello;
	const size_t size = evbuffer_copyout(in, &hello, sizeof(hello));

	if (memcmp(hello.magic, MAGIC, MIN(size, sizeof(hello.magic))) != 0)
		return error_set(err, "what answers there is not Halbach; give sync.port a port "
				      "that is free on all balancers");
	if (size >= offsetof(struct hello, public_key) && hello.version != SYNC_VERSION)
		return error_set(err,
				 "it speaks version %u of sync, and this balancer version %d; "
				 "upgrade the older one",
				 hello.version, SYNC_VERSION);
	if (size < sizeof(hello))
		return CHANNEL_WAITS;
	if (channel_derive_keys(channel, &hello))
		return error_set(err, "its greeting is invalid");
	evbuffer_drain(in, sizeof(hello));
	channel->greeted = true;
	return CHANNEL_GREETED;
}

static struct nonce direction_nonce(const struct direction *direction)
{
	struct nonce nonce = { { 0 } };

	memcpy(nonce.bytes, &direction->messages, sizeof(direction->messages));
	return nonce;
}

static enum channel_event channel_refuse(const struct channel *channel, struct error *err)
{
	if (channel_is_proven(channel))
		return error_set(err, "a message from it was altered on the way");
	return error_set(err, "it has another key; copy one key file to all balancers, and run "
			      "\"halbach reload\" on each");
}

enum channel_event channel_read(struct channel *channel, struct evbuffer *in,
				struct message_room *room, struct message *message,
				struct error *err)
{
	uint8_t tag[TAG_SIZE];
	struct head head;

	if (!channel->greeted)
		return channel_read_hello(channel, in, err);
	if (evbuffer_copyout(in, &head, sizeof(head)) < (ssize_t)sizeof(head))
		return CHANNEL_WAITS;
	if (head.size > MESSAGE_MAX)
		return channel_refuse(channel, err);
	if (evbuffer_get_length(in) < sizeof(head) + head.size + sizeof(tag))
		return CHANNEL_WAITS;
	evbuffer_drain(in, sizeof(head));
	evbuffer_remove(in, room->bytes, head.size);
	evbuffer_remove(in, tag, sizeof(tag));
	if (crypto_aead_chacha20poly1305_ietf_decrypt_detached(
		    room->bytes, NULL, room->bytes, head.size, tag, (const uint8_t *)&head,
		    sizeof(head), direction_nonce(&channel->in).bytes, channel->in.key))
		return channel_refuse(channel, err);
	channel->in.messages++;
	*message = (struct message){ head.type, room->bytes, head.size };
	return CHANNEL_MESSAGE;
}

void channel_write(struct channel *channel, struct evbuffer *out, struct message message)
{
	const struct head head = { message.type, message.size };
	const size_t size = sizeof(head) + message.size + TAG_SIZE;
	struct evbuffer_iovec space;

	if (evbuffer_reserve_space(out, (ssize_t)size, &space, 1) != 1)
		abort();
	memcpy(space.iov_base, &head, sizeof(head));
	crypto_aead_chacha20poly1305_ietf_encrypt(
		(uint8_t *)space.iov_base + sizeof(head), NULL, message.records, message.size,
		(const uint8_t *)&head, sizeof(head), NULL, direction_nonce(&channel->out).bytes,
		channel->out.key);
	channel->out.messages++;
	space.iov_len = size;
	evbuffer_commit_space(out, &space, 1);
}

static void channel_write_all(struct channel *channel, struct evbuffer *out, struct message all,
			      size_t record_size)
{
	const size_t most = MESSAGE_MAX / record_size * record_size;

	for (size_t done = 0; done < all.size; done += most)
		channel_write(channel, out,
			      (struct message){ all.type, (const uint8_t *)all.records + done,
						MIN(all.size - done, most) });
}

#define channel_write_array(channel, out, type, a)                                                \
	channel_write_all(channel, out,                                                           \
			  (struct message){ type, (a)->items, (a)->count * sizeof(*(a)->items) }, \
			  sizeof(*(a)->items))

void channel_write_records(struct channel *channel, struct evbuffer *out,
			   const struct records *records)
{
	channel_write_array(channel, out, MESSAGE_SERVICES, &records->services);
	channel_write_array(channel, out, MESSAGE_BACKENDS, &records->backends);
	channel_write_array(channel, out, MESSAGE_COUNTS, &records->counts);
	channel_write_array(channel, out, MESSAGE_FLOWS, &records->flows);
	channel_write_array(channel, out, MESSAGE_SESSIONS, &records->sessions);
	channel_write_array(channel, out, MESSAGE_AFFINITIES, &records->affinities);
	channel_write_array(channel, out, MESSAGE_DEBTS, &records->debts);
	channel_write_array(channel, out, MESSAGE_BLOCKS, &records->blocks);
}
