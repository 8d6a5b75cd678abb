#include "launcher.h"

int main(int count, char **arguments) {
  if (count >= 2 && strcmp(arguments[1], "serve") == 0) return serve(arguments + 2);
  if (count >= 2 && strcmp(arguments[1], "supervise") == 0) return supervise(arguments + 2);
  fputs("dsec-launcher is a part of `dsec up`, and is not run by hand\n", stderr);
  return 2;
}
