/* Content hashes: XXH3, which guards against accidents, not against an adversary. */
#ifndef KILN_BASE_HASH_H
#define KILN_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

enum { HASH_TEXT_SIZE = 32 };

uint64_t hash_number(const void *data, size_t size);

/* 128 bits as hexadecimal digits, with no NUL. */
void hash_text(const void *data, size_t size, char digits[HASH_TEXT_SIZE]);

#endif
