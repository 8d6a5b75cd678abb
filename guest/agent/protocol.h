/* The wire format between the edge and the agent. src/runtime/agent/wire.ts is its other half.
 * Integers are little-endian.
 *
 * A request is cut into frames: u8 kind, u24 length, payload, and the session's nonce, which has
 * no zero byte. Zeros between frames are skipped. On a stream that an earlier session may have left
 * mid-frame, a client first sends MAX_FRAME_BYTES zeros: they complete the torn frame with a wrong
 * nonce, so it is dropped. A HELLO frame, whose payload is the new nonce, then opens the session.
 * The agent answers with that nonce, before which the client discards all, and a reply with id 0:
 * u32 version, u32 highest number, u32 held numbers... All of this is the same in every version.
 *
 * Request: u32 id, u32 type, u32 command number, then
 *   START   u32 program, u32 flags, u64 timeout ms, u32 max output, u32 cols, u32 rows, u32 mode or
 *           port, u32 argc, u32 envc; NUL-ended cwd, user, arguments and variables; with
 *           HAS_FILES, u32 length and records; inline stdin
 *   READ    u32 mode, u32 wait ms, u64 stdout offset, u64 stderr offset
 *   WRITE   u64 offset, u32 closes, bytes
 *   RESIZE  u32 cols, u32 rows
 *   SIGNAL  u32 signal
 *   DESCRIBE and LET_GO have no more. After LET_GO, lossless output waits for no reader until a READ
 *   follows it again.
 *
 * Reply, in any order: u32 length of the body, u32 id, u16 refusal, u16 errno, body.
 * That of START and DESCRIBE: u32 pid, and for each stream u64 total.
 * That of READ: u32 cause, u32 exit code, u32 signal, u64 duration ms, u32 head limit; for
 * each stream u64 total, u64 offset, u32 length; the bytes of both; then the bits of the command's
 * own hits and of others', u32 each. */
#pragma once

#include <stdint.h>

#define KIB 1024u
#define MIB (1024u * KIB)

#define PROTOCOL_VERSION 5
#define NONCE_BYTES 8
#define MAX_PAYLOAD_BYTES (64 * KIB)
#define MAX_FRAME_BYTES (4 + MAX_PAYLOAD_BYTES + NONCE_BYTES)
#define MAX_REQUEST_BYTES (18 * MIB)
#define MAX_OUTPUT_BYTES (64 * MIB)
#define MAX_PAGE_BYTES (512 * KIB) /* for each stream */
#define MAX_COMMANDS 256
#define APPEND_OFFSET UINT64_MAX
#define NO_MODE UINT32_MAX

enum frame_kind { FRAME_PART = 1, FRAME_LAST, FRAME_HELLO };

enum request_type {
  START = 1,
  READ,
  WRITE,
  RESIZE,
  SIGNAL,
  ACKNOWLEDGE,
  PING,
  HOLD_CLOCK,
  DESCRIBE,
  LET_GO,
};

/* WRITE_FILE and UNPACK take a path, and perhaps the user who is to own what they make. */
enum program {
  EXEC = 1,
  SHELL,
  READ_FILE,
  WRITE_FILE,
  PACK,
  UNPACK,
  CONNECT,
  RESOLVE,
  PROTECT,
  ENTRIES,
};

enum launch_flag {
  MAKES_CWD = 1,
  OPEN_STDIN = 2,
  HAS_PTY = 4,
  MERGES_STDERR = 8,
  LOSSLESS = 16,
  ALLOWS_SETUID = 32,
  HAS_FILES = 64,
  ALLOWS_TRACING = 128,
};

/* FOLLOW waits for bytes and passes those before its offsets; COLLECT waits for the end. */
enum read_mode { FOLLOW = 1, COLLECT, PEEK };

enum cause { RUNNING, EXITED, SIGNALLED, TIMEOUT, OOM, NODE_OOM };

/* Numbers of bits. src/runtime/agent/hits.ts names them. The calls follow, as in seccomp.c. */
enum hit { HIT_MEMORY, HIT_PIDS, HIT_DISK, HIT_SHELL, FIRST_CALL_HIT };

enum refusal {
  ACCEPTED,
  NO_SUCH_USER,
  BAD_CWD,
  CANNOT_OPEN,
  CANNOT_FORK,
  TOO_MANY_COMMANDS,
  ALREADY_RAN,
  NO_SUCH_COMMAND,
  BAD_WRITE,
  NO_TERMINAL,
};

/* What PACK writes and UNPACK reads (src/runtime/agent/records.ts): this header, the path, the
 * link's target and the file's bytes. An empty path is the folder itself. RECORD_END comes last. */
struct record {
  uint32_t kind, mode;
  uint64_t mtime_seconds, size;
  uint32_t path_bytes, target_bytes;
};

enum record_kind { RECORD_FOLDER = 1, RECORD_FILE, RECORD_SYMLINK, RECORD_HARD_LINK, RECORD_END };

/* RESOLVE takes absolute paths, where a last name of "*" means all that is in the folder. It writes
 * NUL-ended lines (src/runtime/snapshots/exclusions.ts), and none for a path that leads nowhere:
 *   gone|emptied INDEX PATH         INDEX is -1 for another name of a file that goes
 *   folder MODE UID GID MTIME PATH  on the way to those */

/* PROTECT takes absolute paths. If one fails, it writes that one's index and exits with the errno:
 * EXDEV for one that leaves the root's file system, and EBUSY for the root itself. */

/* ENTRIES takes an action, an absolute path, an owner or "", and at least one more word. It writes
 * NUL-ended fields (src/runtime/agent/entries.ts), with numbers in decimal:
 *   list DEPTH                   an entry for all below the path, or at depth 0 for the path itself
 *   make-folder, move TO, set-attributes NAME VALUE...    whether it changed anything, and an entry
 *   remove                       whether there was anything
 *   surroundings                 the user's name and home, whether there is bash, disk used and total
 *   watch IS_RECURSIVE           for each change its type, its path, and 0, or 1 and an entry; and
 *                                for each byte on stdin "caught-up", after all changes until then
 * An entry is its path, mode, the mode of a link's target or 0, size, time in ms, owner, group, a
 * link's target, and pairs of attributes up to an empty name. */

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "integers are copied as they are");
_Static_assert(sizeof(struct record) == 32, "a record's header has no padding");
