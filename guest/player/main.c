// Hands a command's steps to the resident process, which it starts if there is none.
#include "player.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

// Abstract, so the image needs no folder that can be written.
static const struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "\0dsec-player"};
static const char done[] = "done\n";

void fail(const char *deed) {
  perror(deed);
  exit(1);
}

// To the end of the stream, which it leaves open.
static char *read_all(int from) {
  FILE *stream = fdopen(dup(from), "r");
  char *text = NULL;
  size_t room = 0;
  if (stream == NULL) fail("fdopen");
  if (getdelim(&text, &room, '\0', stream) < 0) {
    free(text);
    text = strdup("");
  }
  fclose(stream);
  return text;
}

static bool parse(const char *line, struct step *it) {
  int fields = sscanf(line, "%" SCNd64 " %" SCNd64 " %" SCNd64 " %" SCNd64 " %" SCNd64,
                      &it->memory_mib, &it->cpu_us, &it->busy_us, &it->wait_us, &it->slices);
  return fields == 5 && (it->memory_mib | it->cpu_us | it->busy_us | it->wait_us) >= 0 &&
         it->slices > 0;
}

static void serve(int listener, int client) {
  char *text = read_all(client);
  // So that a failure is told to the command.
  dup2(client, STDERR_FILENO);
  FILE *answer = fdopen(client, "w");
  struct step step;
  begin_steps();
  char *line = strtok(text, "\n");
  for (; line != NULL && strcmp(line, "-") != 0; line = strtok(NULL, "\n")) {
    if (!parse(line, &step)) errno = EINVAL, fail("a step");
    fprintf(answer, "%" PRId64 "\n", play_step(step, -1));
  }
  fputs(done, answer);
  fflush(answer);
  shutdown(client, SHUT_RDWR);
  fclose(answer);
  while ((line = strtok(NULL, "\n")) != NULL && parse(line, &step)) {
    if (play_step(step, listener) < 0) break;
  }
  free(text);
}

static void start_resident(void) {
  int listener = socket(AF_UNIX, SOCK_STREAM, 0);
  if (bind(listener, (const struct sockaddr *)&address, sizeof address) < 0) fail("bind");
  if (listen(listener, 8) < 0) fail("listen");
  pid_t child = fork();
  if (child < 0) fail("fork");
  if (child > 0) return (void)close(listener);
  setsid();
  signal(SIGPIPE, SIG_IGN);
  for (int standard = 0; standard < 3; standard++) dup2(listener, standard);
  for (;;) {
    int client = accept(listener, NULL, NULL);
    if (client >= 0) serve(listener, client);
  }
}

static int dial(void) {
  int line = socket(AF_UNIX, SOCK_STREAM, 0);
  if (connect(line, (const struct sockaddr *)&address, sizeof address) == 0) return line;
  close(line);
  return -1;
}

static int play(void) {
  int line = dial();
  if (line < 0) start_resident();
  if (line < 0 && (line = dial()) < 0) fail("connect");
  if (dprintf(line, "%s", read_all(STDIN_FILENO)) < 0) fail("send");
  shutdown(line, SHUT_WR);
  char *answer = read_all(line), *end = strstr(answer, done);
  if (end != NULL) return fwrite(answer, 1, end - answer, stdout) != (size_t)(end - answer);
  // The resident was killed, as for memory. The command must end as if it had been itself.
  if (strchr(answer, ':') == NULL) raise(SIGKILL);
  fputs(answer, stderr);
  return 1;
}

int main(int count, char **words) {
  if (count == 1) return play();
  if (count == 3 && strcmp(words[1], "read") == 0) read_file(words[2]);
  else if (count == 4 && strcmp(words[1], "write") == 0) write_file(words[2], atol(words[3]));
  else errno = EINVAL, fail("the arguments");
  return 0;
}
