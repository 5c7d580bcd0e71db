// A trace: a line for each launch, and for each copy or fill that may come between two. trace.py reads it.
//
// Nothing waits for the tuner. "copy ADDRESS" has the allocation that is read, 0 for none, or -1 if that is unknown.
#include "launch.h"

#include <regex.h>
#include <stdlib.h>
#include <string.h>

static int trace_file = -1;
static regex_t plain_copy;  // Each of these has its source as its second parameter.

void start_trace(CUpti_SubscriberHandle subscriber) {
  regcomp(&plain_copy, "^cuMemcpy(HtoD|DtoH|DtoD)?(Async)?(_v2)?(_pt[ds][sz])?$", REG_EXTENDED | REG_NOSUB);
  trace_file = create_file(".trace");
  if (trace_file < 0) log_line("error open no_trace_file");
  CUPTI(cuptiEnableDomain, 1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
}

static void write_line(const char* line) {
  if (line == NULL || !write_all(trace_file, line, strlen(line))) log_line("error write a_short_trace");
}

void trace_launch(const Launch* launch) {
  if (trace_file < 0) return;
  char* line = describe(launch);
  write_line(line);
  free(line);
}

static int starts_with(const char* text, const char* start) { return strncmp(text, start, strlen(start)) == 0; }

void trace_call(const char* function, const void* parameters) {
  if (trace_file < 0 || function == NULL) return;
  if (starts_with(function, "cuMemset")) {
    write_line("copy 0\n");
  } else if (starts_with(function, "cuMemcpy") && regexec(&plain_copy, function, 0, NULL, 0) == 0) {
    char line[32];
    snprintf(line, sizeof line, "copy %llu\n", range_at(((const CUdeviceptr*)parameters)[1]).start);
    write_line(line);
  } else if (starts_with(function, "cuMemcpy") || starts_with(function, "cuGraphLaunch")) {
    write_line("copy -1\n");
  }
}
