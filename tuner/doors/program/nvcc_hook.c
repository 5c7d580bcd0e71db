// Preloaded into every process of a build. It hands nvcc over to quick_nvcc.py, by whatever path nvcc was called.
#define _GNU_SOURCE
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// The loader gives a constructor the program's arguments. If anything here fails, nvcc runs as it is.
__attribute__((constructor)) static void hand_over(int argc, char** argv) {
  char* python = getenv("TUNER_NVCC_PYTHON");
  char* script = getenv("TUNER_NVCC_SCRIPT");
  char program[PATH_MAX] = "";
  if (!python || !script || readlink("/proc/self/exe", program, sizeof program - 1) < 0) return;
  if (strcmp(basename(program), "nvcc") != 0) return;

  char* start[] = {python, "-I", "-S", script, program};
  char** command = malloc(sizeof start + (argc + 1) * sizeof *argv);
  if (!command) return;
  memcpy(mempcpy(command, start, sizeof start), argv, (argc + 1) * sizeof *argv);
  execv(python, command);
  free(command);
}
