/* The C library, and a few helpers over it. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

static inline uint64_t min(uint64_t a, uint64_t b) { return a < b ? a : b; }
static inline uint64_t max(uint64_t a, uint64_t b) { return a > b ? a : b; }

/* For the agent itself, when it cannot go on. */
_Noreturn void die(const char *doing);
/* Sets it to -1, and leaves errno alone. */
void close_fd(int *fd);
void set_blocking(int fd, bool blocks);
/* Closes every descriptor from this one up. */
void close_from(int first);
/* Zeros that cost nothing until they are touched. NULL on failure. */
uint8_t *map_memory(size_t bytes, bool is_inherited);
/* Reads a small file from its start, and ends the text with a NUL. */
bool read_text(int fd, char *text, size_t capacity);
