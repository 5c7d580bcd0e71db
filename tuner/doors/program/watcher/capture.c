// A capture: before a launch, the program waits while the tuner asks about it. paused_launch.py is the other side.
//
// The watcher says "launch ..." or "launched STATUS". It then answers each request with one line of JSON, until one
// lets the program go on: "skip", "ignore" for no more launches of that kernel, or "record" to stop after it too.
#include "launch.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { MOST_READ = 16 << 20 };

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;  // Other threads' launches wait while one is recorded.
static int connection = -1;
static FILE* requests;
static int is_alone;  // The tuner has gone.
static __thread int is_recording, is_answering, last_module;

static void send_bytes(const void* data, size_t size) {
  for (const char *at = data, *end = at + size; at < end && !is_alone;) {
    const ssize_t sent = send(connection, at, end - at, MSG_NOSIGNAL);
    is_alone = sent < 0 && errno != EINTR;
    if (sent > 0) at += sent;
  }
}

__attribute__((format(printf, 1, 2))) static void say(const char* format, ...) {
  char* text = NULL;
  va_list values;
  va_start(values, format);
  const int length = vasprintf(&text, format, values);
  va_end(values);
  if (length < 0) return;
  send_bytes(text, length);
  free(text);
}

// Through a descriptor of the folder, since a socket's path may have only 107 bytes.
static void connect_to_the_tuner(void) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  const int folder = open(watched_folder(), O_PATH | O_CLOEXEC);
  snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/socket", folder);
  connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  is_alone = connect(connection, (struct sockaddr*)&address, sizeof address) != 0;
  close(folder);
  requests = fdopen(connection, "r");
  say("process %s\n", process_stem());
}

static void say_range(CUdeviceptr address) {
  const Range range = range_at(address);
  say("{\"start\": %llu, \"size\": %zu, \"type\": %d, \"managed\": %d, \"device\": %d}\n", range.start, range.size,
      range.type, range.managed, range.device);
}

// The bytes follow the line, unless it has a failure. /proc gives an error for a bad address, and no crash.
static void say_memory(CUdeviceptr address, size_t size, int on_host) {
  static char* buffer;
  if (buffer == NULL) buffer = malloc(MOST_READ);
  int status = CUDA_ERROR_INVALID_VALUE;
  if (buffer && size <= MOST_READ && on_host) {
    const int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    if (pread(memory, buffer, size, address) == (ssize_t)size) status = CUDA_SUCCESS;
    close(memory);
  } else if (buffer && size <= MOST_READ) {
    status = DRIVER(cuMemcpyDtoH)(buffer, address, size);
  }
  say("{\"status\": %d}\n", status);
  if (status == CUDA_SUCCESS) send_bytes(buffer, size);
}

static void answer(const Launch* launch, char* request) {
  CUdeviceptr address = 0;
  size_t size = 0;
  if (strcmp(request, "wait") == 0) {
    say("{\"status\": %d}\n", DRIVER(cuCtxSynchronize)());
  } else if (strcmp(request, "describe") == 0) {
    char* line = describe(launch);
    say("%s", line ? line : "\n");
    free(line);
  } else if (sscanf(request, "range %llu", &address) == 1) {
    say_range(address);
  } else if (sscanf(request, "read %llu %zu", &address, &size) == 2) {
    say_memory(address, size, 0);
  } else if (sscanf(request, "read_host %llu %zu", &address, &size) == 2) {
    say_memory(address, size, 1);
  } else if (strncmp(request, "variable ", strlen("variable ")) == 0) {
    DRIVER(cuModuleGetGlobal)(&address, &size, module_of(launch), request + strlen("variable "));
    say("{\"start\": %llu, \"size\": %zu}\n", address, size);
  } else {
    say("{\"status\": %d}\n", CUDA_ERROR_NOT_SUPPORTED);
  }
}

// True for "record".
static int serve(const Launch* launch, const char* name) {
  static char* request;
  static size_t room;
  while (!is_alone) {
    const ssize_t length = getline(&request, &room, requests);
    if (length <= 0) {
      is_alone = !ferror(requests) || errno != EINTR;
      clearerr(requests);
      continue;
    }
    request[length - 1] = '\0';
    if (strcmp(request, "ignore") == 0) add_name(name);
    if (strcmp(request, "record") == 0) return 1;
    if (strcmp(request, "ignore") == 0 || strcmp(request, "skip") == 0) break;
    answer(launch, request);
  }
  return 0;
}

static void before_launch(const Launch* launch) {
  const char* name = name_of(launch);
  const CUlaunchConfig* c = &launch->config;
  pthread_mutex_lock(&turn);
  trace_launch(launch);
  if (!is_alone && number_of(name) < 0) {
    CUstreamCaptureStatus in_graph = CU_STREAM_CAPTURE_STATUS_NONE;
    DRIVER(cuStreamIsCapturing)(c->hStream, &in_graph);
    if (connection < 0) connect_to_the_tuner();
    say("launch %u %u %u %u %u %u %u %d %s\n", c->gridDimX, c->gridDimY, c->gridDimZ, c->blockDimX, c->blockDimY,
        c->blockDimZ, c->sharedMemBytes, in_graph != CU_STREAM_CAPTURE_STATUS_NONE, name);
    is_recording = serve(launch, name);
  }
  if (!is_recording) pthread_mutex_unlock(&turn);
}

static void after_launch(const Launch* launch, CUresult status) {
  say("launched %d\n", status);
  serve(launch, name_of(launch));
  is_recording = 0;
  pthread_mutex_unlock(&turn);
}

// The driver lends it only for this moment.
static void keep_cubin(const CUpti_ModuleResourceData* module) {
  static atomic_int count;
  char ending[32];
  snprintf(ending, sizeof ending, ".%d.cubin", last_module = ++count);
  const int file = create_file(ending);
  if (write_all(file, module->pCubin, module->cubinSize)) log_line("cubin %d", last_module);
  close(file);
}

static const CUpti_CallbackId launches[] = {
    ID(cuLaunchKernel),   ID(cuLaunchKernel_ptsz),   ID(cuLaunchCooperativeKernel),
    ID(cuLaunchKernelEx), ID(cuLaunchKernelEx_ptsz), ID(cuLaunchCooperativeKernel_ptsz), 0};
// Each of these has the place for its result as its first parameter, and each load has the code as its second.
static const CUpti_CallbackId loads[] = {ID(cuModuleLoadData), ID(cuModuleLoadDataEx), ID(cuModuleLoadFatBinary),
                                         ID(cuLibraryLoadData), 0};
static const CUpti_CallbackId allocations[] = {
    ID(cuMemAlloc_v2),        ID(cuMemAllocPitch_v2),      ID(cuMemAllocAsync),
    ID(cuMemAllocAsync_ptsz), ID(cuMemAllocFromPoolAsync), ID(cuMemAllocFromPoolAsync_ptsz), 0};
static const CUpti_CallbackId mappings[] = {ID(cuMemMap), 0};

static int is_among(CUpti_CallbackId id, const CUpti_CallbackId* ids) {
  while (*ids && *ids != id) ++ids;
  return *ids != 0;
}

static void on_call(CUpti_CallbackId id, const CUpti_CallbackData* call) {
  const int has_returned = call->callbackSite == CUPTI_API_EXIT;
  const CUresult status = has_returned ? *(CUresult*)call->functionReturnValue : CUDA_SUCCESS;
  size_t* const* first = call->functionParams;
  if (is_among(id, launches)) {
    const Launch launch = launch_of(id, call->functionParams);
    if (!has_returned) before_launch(&launch);
    if (status != CUDA_SUCCESS) trace_refusal();
    if (has_returned && is_recording) after_launch(&launch, status);
  } else if (!has_returned) {
    last_module = 0;
    trace_call(call->functionName, call->functionParams);
  } else if (status == CUDA_SUCCESS && is_among(id, loads)) {
    log_line("loaded %zu %zu %d", *first[0], (size_t)first[1], last_module);
  } else if (status == CUDA_SUCCESS && is_among(id, allocations)) {
    log_line("allocated %zu", *first[0]);
  } else if (status == CUDA_SUCCESS && is_among(id, mappings)) {
    log_line("mapped %llu", ((const cuMemMap_params*)call->functionParams)->ptr);
  } else if (status == CUDA_SUCCESS) {
    trace_readback(call->functionName, call->functionParams);
  }
}

void on_capture_event(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
    keep_cubin(((const CUpti_ResourceData*)data)->resourceDescriptor);
  } else if (!is_answering && !is_forked()) {
    is_answering = 1;
    on_call(id, data);
    is_answering = 0;
  }
}

void start_capture(CUpti_SubscriberHandle subscriber) {
  const CUpti_CallbackId* lists[] = {launches, loads, allocations, mappings};
  CUPTI(cuptiEnableCallback, 1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED);
  for (size_t i = 0; i < sizeof lists / sizeof *lists; ++i) {
    for (const CUpti_CallbackId* id = lists[i]; *id; ++id) {
      CUPTI(cuptiEnableCallback, 1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, *id);
    }
  }
  if (getenv("TUNER_WATCH_TRACE")) start_trace(subscriber);
}
