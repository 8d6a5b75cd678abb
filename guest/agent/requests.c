/* Parses requests and answers them. One that cannot be answered at once becomes a waiter. */
#include "agent.h"

#include <sys/ioctl.h>
#include <sys/wait.h>

#define MAX_WAITERS 4096
#define PAGE_HEADER_BYTES 64
#define PAGE_TRAILER_BYTES 8
#define DESCRIPTION_BYTES 20

struct waiter {
  uint32_t id, type, number, mode;
  uint64_t offsets[2]; /* READ: of both streams. WRITE: the end of its bytes. */
  uint64_t since_ms, due_ms;
};

static struct waiter waiters[MAX_WAITERS];
static int waiter_count;

struct cursor {
  uint8_t *at, *end;
  bool is_bad;
};

static uint64_t take(struct cursor *cursor, size_t bytes) {
  uint64_t value = 0;
  if ((size_t)(cursor->end - cursor->at) < bytes) {
    cursor->is_bad = true;
  } else {
    memcpy(&value, cursor->at, bytes);
    cursor->at += bytes;
  }
  return value;
}

static char *take_strings(struct cursor *cursor, uint32_t count) {
  char *first = (char *)cursor->at;
  for (; count > 0 && !cursor->is_bad; count--) {
    uint8_t *nul = memchr(cursor->at, 0, cursor->end - cursor->at);
    if (nul == NULL) cursor->is_bad = true;
    else cursor->at = nul + 1;
  }
  return first;
}

static uint8_t *put(uint8_t *to, uint64_t value, size_t bytes) {
  memcpy(to, &value, bytes);
  return to + bytes;
}

/* Returns true, for "answered". */
static bool answer(const struct waiter *request, enum refusal refusal, int error) {
  queue_reply(request->id, refusal, error, 0);
  return true;
}

static bool describe(const struct waiter *request, const struct command *command) {
  uint8_t *to = put(queue_reply(request->id, ACCEPTED, 0, DESCRIPTION_BYTES), command->pid, 4);
  for (int i = 0; i < 2; i++) to = put(to, command->outputs[i].total, 8);
  return true;
}

static uint32_t highest_number(void) {
  uint32_t highest = highest_started;
  for (int i = 0; i < command_count; i++) highest = max(highest, commands[i]->number);
  return highest;
}

void greet(void) {
  uint8_t *to = queue_reply(0, ACCEPTED, 0, 8 + 4 * command_count);
  to = put(put(to, PROTOCOL_VERSION, 4), highest_number(), 4);
  for (int i = 0; i < command_count; i++) to = put(to, commands[i]->number, 4);
}

static void send_page(const struct waiter *request, const struct command *command,
                      const struct span pages[2]) {
  int status = command->wait_status;
  int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  size_t body_bytes = PAGE_HEADER_BYTES + pages[0].length + pages[1].length + PAGE_TRAILER_BYTES;
  uint8_t *to = queue_reply(request->id, ACCEPTED, 0, body_bytes);
  to = put(to, command->has_ended ? command->leaders_cause : RUNNING, 4);
  to = put(to, signal != 0 ? 128 + signal : WEXITSTATUS(status), 4);
  to = put(to, signal, 4);
  to = put(to, command->has_ended ? command->exited_ms - command->started_ms : 0, 8);
  to = put(to, command->outputs[0].head_bytes, 4);
  for (int i = 0; i < 2; i++) {
    to = put(put(put(to, command->outputs[i].total, 8), pages[i].offset, 8), pages[i].length, 4);
  }
  for (int i = 0; i < 2; i++) to = copy_page(&command->outputs[i], pages[i], to);
  put(put(to, command->hits, 4), command->others_hits, 4);
}

static bool try_read(const struct waiter *request, struct command *command) {
  if (!has_room_for_page()) return false;
  if (request->mode == COLLECT && !command->has_ended) return false;
  struct span pages[2];
  for (int i = 0; i < 2; i++) {
    pages[i] = find_page(&command->outputs[i], request->offsets[i], request->mode);
  }
  if (request->mode == FOLLOW) {
    command->last_read_ms = now_ms;
    for (int i = 0; i < 2; i++) command->outputs[i].is_holding = command->outputs[i].is_lossless;
    bool has_news = command->has_ended || pages[0].length > 0 || pages[1].length > 0;
    if (!has_news && now_ms < request->due_ms) {
      wake_at(request->due_ms);
      return false;
    }
  }
  send_page(request, command, pages);
  return true;
}

static bool try_kill(struct waiter *request, const struct command *command) {
  if (now_ms >= request->due_ms) {
    bool is_gone = !kill_tree(request->number, command ? command->leader : 0);
    if (is_gone || now_ms >= request->since_ms + DYING_MS) return answer(request, ACCEPTED, 0);
    request->due_ms = next_kill_time(request->since_ms);
  }
  wake_at(request->due_ms);
  return false;
}

static bool try_answer(struct waiter *request) {
  struct command *command = find_command(request->number);
  if (request->type == SIGNAL) return try_kill(request, command);
  if (command == NULL) return answer(request, NO_SUCH_COMMAND, 0);
  if (request->type == READ) return try_read(request, command);
  if (request->type == START) return command->report_fd < 0 && describe(request, command);
  const struct input *input = &command->input;
  bool is_done = input->fd < 0 || input->taken >= request->offsets[0];
  return is_done && answer(request, ACCEPTED, 0);
}

void answer_waiters(void) {
  int kept = 0;
  for (int i = 0; i < waiter_count; i++) {
    if (!try_answer(&waiters[i])) waiters[kept++] = waiters[i];
  }
  waiter_count = kept;
}

void answer_start(uint32_t number, enum refusal refusal, int error) {
  int kept = 0;
  for (int i = 0; i < waiter_count; i++) {
    bool matches = waiters[i].type == START && waiters[i].number == number;
    if (matches) answer(&waiters[i], refusal, error);
    else waiters[kept++] = waiters[i];
  }
  waiter_count = kept;
}

void forget_waiters(void) { waiter_count = 0; }

static bool postpone(const struct waiter *request) {
  waiters[waiter_count++] = *request;
  return true;
}

static bool handle_start(struct waiter *request, struct cursor *body) {
  struct launch launch = {.number = request->number};
  launch.program = take(body, 4);
  launch.flags = take(body, 4);
  launch.timeout_ms = min(take(body, 8), INT64_MAX);
  launch.max_output_bytes = take(body, 4);
  launch.cols = take(body, 4);
  launch.rows = take(body, 4);
  launch.mode_or_port = take(body, 4);
  launch.argc = take(body, 4);
  launch.envc = take(body, 4);
  launch.cwd = take_strings(body, 1);
  launch.user = take_strings(body, 1);
  launch.arguments = take_strings(body, launch.argc);
  launch.variables = take_strings(body, launch.envc);
  launch.records_length = launch.flags & HAS_FILES ? take(body, 4) : 0;
  if (launch.records_length > (size_t)(body->end - body->at)) return false;
  launch.records = body->at;
  body->at += launch.records_length;
  launch.stdin_bytes = body->at;
  launch.stdin_length = body->end - body->at;
  if (body->is_bad || launch.program < EXEC || launch.program > ENTRIES) return false;
  if (launch.program == ENTRIES && launch.argc < 4) return false;
  if (launch.argc == 0 && launch.program != SHELL && launch.program != CONNECT) return false;
  if (launch.max_output_bytes > MAX_OUTPUT_BYTES) return false;

  if (find_command(launch.number) != NULL) return postpone(request);
  if (launch.number <= highest_started) return answer(request, ALREADY_RAN, 0);
  enum refusal refusal = start_command(&launch);
  return refusal == ACCEPTED ? postpone(request) : answer(request, refusal, errno);
}

static bool handle_read(struct waiter *request, struct cursor *body, struct command *command) {
  request->mode = take(body, 4);
  request->due_ms = now_ms + take(body, 4);
  for (int i = 0; i < 2; i++) request->offsets[i] = take(body, 8);
  if (body->is_bad || request->mode < FOLLOW || request->mode > PEEK) return false;
  for (int i = 0; i < 2 && request->mode == FOLLOW; i++) {
    struct output *output = &command->outputs[i];
    output->passed = max(output->passed, min(request->offsets[i], output->total));
  }
  return try_read(request, command) || postpone(request);
}

static bool handle_write(struct waiter *request, struct cursor *body, struct input *input) {
  uint64_t offset = take(body, 8);
  bool closes = take(body, 4) != 0;
  if (body->is_bad) return false;
  if (offset == APPEND_OFFSET) offset = input->accepted;
  if (!input->was_open || offset > input->accepted) return answer(request, BAD_WRITE, 0);
  size_t length = body->end - body->at;
  size_t repeated = min(input->accepted - offset, length), fresh = length - repeated;
  if (input->is_closing && fresh > 0) return answer(request, BAD_WRITE, 0);
  if (!has_room_for(fresh) || !queue_input(input, body->at + repeated, fresh, closes)) {
    return answer(request, TOO_MANY_COMMANDS, ENOMEM);
  }
  request->offsets[0] = offset + length;
  return postpone(request);
}

static bool handle_resize(struct waiter *request, struct cursor *body, struct command *command) {
  struct winsize size = {0};
  size.ws_col = take(body, 4);
  size.ws_row = take(body, 4);
  if (body->is_bad) return false;
  if (!command->has_terminal) return answer(request, NO_TERMINAL, 0);
  if (command->outputs[0].fd >= 0) ioctl(command->outputs[0].fd, TIOCSWINSZ, &size);
  return answer(request, ACCEPTED, 0);
}

static bool handle_signal(struct waiter *request, struct cursor *body, struct command *command) {
  uint32_t signal = take(body, 4);
  if (body->is_bad || signal > 64) return false;
  if (request->number == 0 || request->number > highest_number()) {
    return answer(request, NO_SUCH_COMMAND, 0);
  }
  if (signal != SIGKILL) {
    signal_tree(request->number, command ? command->leader : 0, signal);
    return answer(request, ACCEPTED, 0);
  }
  if (command != NULL && command->leader != 0) command->was_killed = true;
  return try_kill(request, command) || postpone(request);
}

bool handle_request(uint8_t *bytes, size_t length) {
  struct cursor body = {.at = bytes, .end = bytes + length};
  struct waiter request = {.since_ms = now_ms};
  request.id = take(&body, 4);
  request.type = take(&body, 4);
  request.number = take(&body, 4);
  if (body.is_bad || request.type < START || request.type > LET_GO) return false;
  struct command *command = find_command(request.number);
  if (request.type == HOLD_CLOCK) is_clock_held = true;
  if (request.type == PING || request.type == HOLD_CLOCK) return answer(&request, ACCEPTED, 0);
  if (request.type == ACKNOWLEDGE) {
    if (command == NULL) return answer(&request, ACCEPTED, 0);
    highest_started = max(highest_started, command->number);
    answer_start(command->number, ACCEPTED, 0);
    release_command(command);
    return answer(&request, ACCEPTED, 0);
  }
  if (waiter_count == MAX_WAITERS) return answer(&request, TOO_MANY_COMMANDS, 0);
  if (request.type == START) return handle_start(&request, &body);
  if (request.type == SIGNAL) return handle_signal(&request, &body, command);
  if (command == NULL) return answer(&request, NO_SUCH_COMMAND, 0);
  if (request.type == DESCRIBE) return describe(&request, command);
  if (request.type == LET_GO) {
    command->outputs[0].is_holding = command->outputs[1].is_holding = false;
    return answer(&request, ACCEPTED, 0);
  }
  if (request.type == READ) return handle_read(&request, &body, command);
  if (request.type == WRITE) return handle_write(&request, &body, &command->input);
  return handle_resize(&request, &body, command);
}
