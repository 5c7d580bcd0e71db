// The entry point, and what a survey and a capture both need.
#include "watcher.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const char* folder;
static char stem[64];  // A process may run a second program, and ids come round again, so it has the time too.
static int log_file = -1;
static pid_t watched;
static int capturing;

static CUresult missing(void) { return CUDA_ERROR_NOT_SUPPORTED; }

void* driver_function(const char* name) {
  static void* driver;
  if (driver == NULL) driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  void* function = driver ? dlsym(driver, name) : NULL;
  return function ? function : (void*)missing;
}

int succeeded(const char* function, CUptiResult result) {
  const char* name = "an unknown error";
  if (result == CUPTI_SUCCESS) return 1;
  cuptiGetResultString(result, &name);
  log_line("error %s %s", function, name);
  return 0;
}

void log_line(const char* format, ...) {
  char *text = NULL, *line = NULL;
  va_list values;
  va_start(values, format);
  if (vasprintf(&text, format, values) >= 0 && asprintf(&line, "%s\n", text) >= 0) {
    write_all(log_file, line, strlen(line));
    free(line);
    free(text);
  }
  va_end(values);
}

int create_file(const char* ending) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s%s", folder, stem, ending);
  return open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
}

int write_all(int file, const void* data, size_t size) {
  for (const char *at = data, *end = at + size; at < end;) {
    const ssize_t written = write(file, at, end - at);
    if (written < 0 && errno != EINTR) return 0;
    if (written > 0) at += written;
  }
  return 1;
}

int is_forked(void) { return getpid() != watched; }

typedef struct {
  const char* text;
  int number;
} Name;

static void* names;

static int compare_names(const void* a, const void* b) { return strcmp(((Name*)a)->text, ((Name*)b)->text); }

int number_of(const char* text) {
  const Name wanted = {text, 0};
  Name** found = tfind(&wanted, &names, compare_names);
  return found ? (*found)->number : -1;
}

int add_name(const char* text) {
  static int count;
  Name* name = malloc(sizeof *name);
  *name = (Name){strdup(text), count++};
  tsearch(name, &names, compare_names);
  return name->number;
}

static void CUPTIAPI on_event(void* unused, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  (void)unused;
  (capturing ? on_capture_event : on_survey_event)(domain, id, data);
}

// They tell this process from the program's others.
static void keep_arguments(void) {
  char text[4096];
  const int own = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC), file = create_file(".arguments");
  for (ssize_t size; (size = read(own, text, sizeof text)) > 0;) write_all(file, text, size);
  close(own);
  close(file);
}

// The driver calls this in cuInit. Whatever fails here, the program goes on.
int InitializeInjection(void) {
  const char *given = getenv("TUNER_WATCH_FOLDER"), *job = getenv("TUNER_WATCH");
  if (given == NULL || job == NULL || watched) return 1;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  folder = strdup(given);
  watched = getpid();
  capturing = strcmp(job, "capture") == 0;
  snprintf(stem, sizeof stem, "%d-%lld", watched, now.tv_sec * 1000000000ll + now.tv_nsec);
  if (getenv("TUNER_WATCH_TRACE")) keep_arguments();
  log_file = create_file(".log");
  log_line("program %s", program_invocation_short_name);
  CUpti_SubscriberHandle subscriber;
  if (log_file >= 0 && CUPTI(cuptiSubscribe, &subscriber, on_event, NULL)) {
    (capturing ? start_capture : start_survey)(subscriber);
  }
  return 1;
}

const char* watched_folder(void) { return folder; }
const char* process_stem(void) { return stem; }
