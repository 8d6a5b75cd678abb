// The program that stands in for a rollout's work: it uses the CPU and memory that it is told to.
//
//   player                  plays the steps on stdin, and prints each one's time in microseconds
//   player read FILE        reads all of it
//   player write FILE MIB   writes that much, and waits for the disk
//
// A step is a line: MEMORY_MIB CPU_US BUSY_US WAIT_US SLICES. The player touches or frees memory
// until it holds that much. In each slice it spins until it has used CPU_US, which counts as taking
// at least BUSY_US, and then waits for WAIT_US. Nothing makes up for a late slice, so contention and
// pauses add to the step's time.
//
// The first command leaves a resident process, which plays for all and keeps the memory in between.
// Steps after a line "-" are played once the command has ended, until the next one comes.
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct step {
  int64_t memory_mib, cpu_us, busy_us, wait_us, slices;
};

_Noreturn void fail(const char *deed);

// steps.c
void begin_steps(void);
// Gives the time that it took, or -1 as soon as `interrupter`, if not -1, can be read.
int64_t play_step(struct step step, int interrupter);

// disk.c
void read_file(const char *path);
void write_file(const char *path, long mib);
