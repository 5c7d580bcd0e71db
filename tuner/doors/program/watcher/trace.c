// A trace: a line for each launch, and for each copy or fill that may come between two. trace.py reads it.
//
// Nothing waits for the tuner. "copy ADDRESS" has the allocation that is read, 0 for none, or -1 if that is unknown.
// "refused" follows a launch that the driver did not take. What reaches the host goes to a file for readbacks.py.
#include "launch.h"

#include <pthread.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

// A larger copy is sampled, and more thinly once the file has grown so far.
enum { PIECE = 256, MOST_KEPT = 4 << 20, LEAST_KEPT = 4096, FULL_FILE = 128 << 20 };

typedef struct {
  uint64_t size, checksum, kept;  // That many bytes follow.
} Readback;

static int trace_file = -1, readback_file = -1;
static regex_t plain_copy;  // Each of these has its source as its second parameter.

void start_trace(CUpti_SubscriberHandle subscriber) {
  regcomp(&plain_copy, "^cuMemcpy(HtoD|DtoH|DtoD)?(Async)?(_v2)?(_pt[ds][sz])?$", REG_EXTENDED | REG_NOSUB);
  trace_file = create_file(".trace");
  if (strcmp(getenv("TUNER_WATCH_TRACE"), "whole") == 0) readback_file = create_file(".readbacks");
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

void trace_refusal(void) {
  if (trace_file >= 0) write_line("refused\n");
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

static uint64_t checksum_of(const char* data, size_t size) {
  uint64_t sum = 0;
  for (size_t at = 0; at < size; at += sizeof sum) {
    uint64_t word = 0;
    memcpy(&word, data + at, size - at < sizeof word ? size - at : sizeof word);
    sum = (sum ^ word) * 0x9E3779B97F4A7C15ull + 1;
    sum ^= sum >> 29;
  }
  return sum;
}

static void write_readback(const char* data, size_t size) {
  static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
  static char sample[MOST_KEPT];
  static size_t written;
  pthread_mutex_lock(&turn);
  const size_t most = written < FULL_FILE ? MOST_KEPT : LEAST_KEPT, pieces = most / PIECE;
  const Readback readback = {size, checksum_of(data, size), size < most ? size : most};
  for (size_t i = 0; size > most && i < pieces; ++i) {
    memcpy(sample + i * PIECE, data + (size / PIECE - 1) * i / (pieces - 1) * PIECE, PIECE);
  }
  written += readback.kept;
  if (!write_all(readback_file, &readback, sizeof readback) ||
      !write_all(readback_file, size > most ? sample : data, readback.kept)) {
    log_line("error write a_short_trace");
  }
  pthread_mutex_unlock(&turn);
}

void trace_readback(const char* function, const void* parameters) {
  if (readback_file < 0 || function == NULL || !starts_with(function, "cuMemcpy")) return;
  if (regexec(&plain_copy, function, 0, NULL, 0) != 0) return;
  const cuMemcpyAsync_params* copy = parameters;  // Only those that are asynchronous have its stream.
  if (range_at(copy->src).type != CU_MEMORYTYPE_DEVICE || range_at(copy->dst).type == CU_MEMORYTYPE_DEVICE) return;
  if (strstr(function, "Async")) {
    const CUstream stream = copy->hStream || !strstr(function, "_ptsz") ? copy->hStream : CU_STREAM_PER_THREAD;
    CUstreamCaptureStatus in_graph = CU_STREAM_CAPTURE_STATUS_NONE;
    DRIVER(cuStreamIsCapturing)(stream, &in_graph);
    if (in_graph || DRIVER(cuStreamSynchronize)(stream) != CUDA_SUCCESS) return;
  }
  write_readback((const char*)copy->dst, copy->ByteCount);
}
