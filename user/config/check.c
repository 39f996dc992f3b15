// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "config/check.h"

#include <arpa/nameser.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define HEX_PREFIX "hex:"

const char *const check_type_names[] = { "auto", "none", "tcp",	 "http", "https",
					 "dns",	 "udp",	 "ping", NULL };

static int bytes_order(const void *a, size_t a_size, const void *b, size_t b_size)
{
	return a_size != b_size || !a_size ? (int)(a_size - b_size) : memcmp(a, b, a_size);
}

#define LIST_ORDER(member)                                                                        \
	bytes_order(a->member.items, a->member.count * sizeof(*a->member.items), b->member.items, \
		    b->member.count * sizeof(*b->member.items))

int check_order(const struct check *a, const struct check *b)
{
	const int orders[] = { memcmp(a, b, offsetof(struct check, status)),
			       LIST_ORDER(status),
			       LIST_ORDER(drain_status),
			       LIST_ORDER(path),
			       LIST_ORDER(host),
			       LIST_ORDER(ca_file),
			       LIST_ORDER(send),
			       LIST_ORDER(expect),
			       LIST_ORDER(query),
			       a->seeks_primary - b->seeks_primary };

	for (size_t i = 0; i < ARRAY_SIZE(orders); i++)
		if (orders[i])
			return orders[i];
	return 0;
}

int check_bytes_parse(const char *text, struct check_bytes *bytes, struct error *err)
{
	bytes->size = text ? strlen(text) : 0;
	if (!text)
		return 0;
	if (!strncmp(text, HEX_PREFIX, strlen(HEX_PREFIX))) {
		text += strlen(HEX_PREFIX);
		if (sodium_hex2bin(bytes->data, sizeof(bytes->data), text, strlen(text), " ",
				   &bytes->size, NULL) ||
		    !bytes->size)
			return error_set(err,
					 "after \"" HEX_PREFIX
					 "\" come 1 to %d pairs of hexadecimal digits",
					 CHECK_BYTES_MAX);
		return 0;
	}
	if (!bytes->size || bytes->size > sizeof(bytes->data))
		return error_set(err, "must be 1 to %d bytes long", CHECK_BYTES_MAX);
	memcpy(bytes->data, text, bytes->size);
	return 0;
}

/* The byte for what follows a backslash, which `*rest` then passes; or -1. */
static int escape_read(const char **rest)
{
	static const char letters[] = "rnt\\";
	const char *letter = **rest ? strchr(letters, **rest) : NULL;
	unsigned int octal = 0;
	uint8_t byte;
	int digits;

	if (letter) {
		++*rest;
		return "\r\n\t\\"[letter - letters];
	}
	if (**rest == 'x') {
		if (strnlen(*rest, 3) < 3 ||
		    sodium_hex2bin(&byte, 1, *rest + 1, 2, NULL, NULL, NULL))
			return -1;
		*rest += 3;
		return byte;
	}
	for (digits = 0; digits < 3 && **rest >= '0' && **rest <= '7'; digits++)
		octal = 8 * octal + (*(*rest)++ - '0');
	if (octal > UINT8_MAX)
		return -1;
	return digits ? (int)octal : '\\';
}

char *check_bytes_unescape(const char *typed, struct error *err)
{
	char hex[2 * CHECK_BYTES_MAX + 1];
	struct check_bytes bytes = { 0 };
	bool binary = false;

	if (!strncmp(typed, HEX_PREFIX, strlen(HEX_PREFIX)))
		return mem_format("%s", typed);
	while (*typed) {
		bool escaped = *typed == '\\';
		int byte = (unsigned char)*typed++;

		if (escaped && (byte = escape_read(&typed)) < 0) {
			error_format(err,
				     "write a byte as \\x00 to \\xff, and a backslash as \\\\");
			return NULL;
		}
		if (bytes.size == sizeof(bytes.data)) {
			error_format(err, "must be 1 to %d bytes long", CHECK_BYTES_MAX);
			return NULL;
		}
		binary |= escaped && (!byte || byte > INT8_MAX);
		bytes.data[bytes.size++] = byte;
	}
	/* A setting's text is UTF-8, without NUL. */
	if (binary || !memcmp(bytes.data, HEX_PREFIX, strlen(HEX_PREFIX)))
		return mem_format(HEX_PREFIX "%s",
				  sodium_bin2hex(hex, sizeof(hex), bytes.data, bytes.size));
	return mem_format("%.*s", (int)bytes.size, (const char *)bytes.data);
}

static int record_type_parse(const char *text, struct error *err)
{
	static const struct {
		const char *name;
		ns_type type;
	} types[] = { { "A", ns_t_a },	   { "AAAA", ns_t_aaaa }, { "CNAME", ns_t_cname },
		      { "MX", ns_t_mx },   { "NS", ns_t_ns },	  { "PTR", ns_t_ptr },
		      { "SOA", ns_t_soa }, { "SRV", ns_t_srv },	  { "TXT", ns_t_txt } };

	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (!strcasecmp(*text ? text : "A", types[i].name))
			return types[i].type;
	return error_set(
		err, "\"%.64s\" is not one of A, AAAA, CNAME, MX, NS, PTR, SOA, SRV or TXT", text);
}

int check_question_parse(const char *text, struct check_bytes *question, struct error *err)
{
	size_t length = strcspn(text, " ");
	int type = record_type_parse(text + length + strspn(text + length, " "), err);
	char name[NS_MAXDNAME];
	uint8_t *end;
	int size;

	if (type < 0)
		return -1;
	snprintf(name, sizeof(name), "%.*s", (int)length, text);
	size = length ? ns_name_compress(name, question->data, NS_MAXCDNAME, NULL, NULL) : -1;
	if (size < 0)
		return error_set(err, "\"%.64s\" is not a domain name", name);
	end = question->data + size;
	NS_PUT16(type, end);
	NS_PUT16(ns_c_in, end);
	question->size = end - question->data;
	return 0;
}
