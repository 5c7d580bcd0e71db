// A survey: a Record in the process's .records file for each kernel, copy and fill that the GPU has run.
#include "watcher.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { BUFFER_BYTES = 4 << 20, BATCH = 1024, FLUSH_MICROSECONDS = 200000 };
enum { KERNEL = 1, COPY = 2, FILL = 3 };

// As RECORD in records.py.
typedef struct {
  uint64_t start, end;  // Nanoseconds.
  uint64_t bytes;       // Of a copy or a fill.
  uint32_t kind;
  uint32_t name;  // A kernel's number in the log, or a copy's CUpti_ActivityMemcpyKind.
  uint32_t device, stream;
  uint32_t grid[3], block[3];
  uint32_t static_shared, dynamic_shared;
  uint16_t registers;
  uint8_t cluster[3];
  uint8_t in_graph;
  uint16_t unused;
} Record;

static int records_file;
static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER, flushing = PTHREAD_MUTEX_INITIALIZER;
static atomic_int buffers_lent;
static int has_ended;

// Later versions of CUPTI only add fields at the end of these structs.
static int convert(const CUpti_Activity* activity, Record* record) {
  if (activity->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
    const CUpti_ActivityKernel9* k = (const void*)activity;
    const char* name = k->name ? k->name : "unnamed";
    int number = number_of(name);
    if (number < 0) log_line("name %d %s", number = add_name(name), name);
    *record = (Record){k->start, k->end, 0, KERNEL, number, k->deviceId, k->streamId,
                       {k->gridX, k->gridY, k->gridZ}, {k->blockX, k->blockY, k->blockZ},
                       k->staticSharedMemory, k->dynamicSharedMemory, k->registersPerThread,
                       {k->clusterX, k->clusterY, k->clusterZ}, k->graphNodeId != 0, 0};
  } else if (activity->kind == CUPTI_ACTIVITY_KIND_MEMCPY || activity->kind == CUPTI_ACTIVITY_KIND_MEMCPY2) {
    const CUpti_ActivityMemcpy5* c = (const void*)activity;  // A copy between GPUs starts with the same fields.
    *record = (Record){c->start, c->end, c->bytes, COPY, c->copyKind, c->deviceId, .stream = c->streamId};
  } else if (activity->kind == CUPTI_ACTIVITY_KIND_MEMSET) {
    const CUpti_ActivityMemset4* f = (const void*)activity;
    *record = (Record){f->start, f->end, f->bytes, FILL, 0, f->deviceId, .stream = f->streamId};
  } else {
    return 0;
  }
  return 1;
}

static void CUPTIAPI lend_buffer(uint8_t** buffer, size_t* size, size_t* most_records) {
  *buffer = malloc(BUFFER_BYTES);
  *size = *buffer ? BUFFER_BYTES : 0;
  *most_records = 0;
  buffers_lent += *buffer != NULL;
}

static void CUPTIAPI take_buffer(CUcontext context, uint32_t stream, uint8_t* buffer, size_t size, size_t used) {
  static Record batch[BATCH];
  (void)size;
  pthread_mutex_lock(&writing);
  CUpti_Activity* activity = NULL;
  for (int more = 1; more;) {
    size_t count = 0;
    while (count < BATCH && (more = cuptiActivityGetNextRecord(buffer, used, &activity) == CUPTI_SUCCESS)) {
      count += convert(activity, &batch[count]);
    }
    if (!write_all(records_file, batch, count * sizeof *batch)) log_line("dropped %zu", count);
  }
  size_t dropped = 0;
  cuptiActivityGetNumDroppedRecords(context, stream, &dropped);
  if (dropped) log_line("dropped %zu", dropped);
  pthread_mutex_unlock(&writing);
  free(buffer);
  --buffers_lent;
}

static void flush(uint32_t flags, int is_last) {
  pthread_mutex_lock(&flushing);
  if (!has_ended) cuptiActivityFlushAll(flags);
  has_ended |= is_last;
  pthread_mutex_unlock(&flushing);
}

// A process that is killed, or that calls _exit, then loses only its last moments.
static void* flush_now_and_then(void* unused) {
  for (;;) {
    usleep(FLUSH_MICROSECONDS);
    flush(0, 0);
  }
  return unused;
}

// If a buffer never comes back, the program has given CUPTI callbacks of its own.
static void at_exit(void) {
  if (is_forked()) return;
  flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED, 1);
  log_line("ended %d", (int)buffers_lent);
}

static void log_devices(void) {
  int count = 0;
  DRIVER(cuDeviceGetCount)(&count);
  for (int device = 0; device < count; ++device) {
    const CUdevice_attribute asked[] = {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                                        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                                        CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT};
    int facts[3] = {0};
    char name[256] = "";
    CUuuid uuid = {{0}};
    for (int i = 0; i < 3; ++i) DRIVER(cuDeviceGetAttribute)(&facts[i], asked[i], device);
    DRIVER(cuDeviceGetName)(name, sizeof name, device);
    DRIVER(cuDeviceGetUuid)(&uuid, device);
    const unsigned long* halves = (const void*)uuid.bytes;
    log_line("device %d %016lx%016lx %d %d %s", device, halves[0], halves[1], 10 * facts[0] + facts[1], facts[2], name);
  }
}

void on_survey_event(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  static atomic_flag has_context = ATOMIC_FLAG_INIT;
  (void)data;
  if (domain == CUPTI_CB_DOMAIN_RESOURCE && id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED) {
    if (!atomic_flag_test_and_set(&has_context)) log_devices();
  }
}

void start_survey(CUpti_SubscriberHandle subscriber) {
  const CUpti_ActivityKind kinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                                      CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET};
  records_file = create_file(".records");
  CUPTI(cuptiEnableCallback, 1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED);
  if (!CUPTI(cuptiActivityRegisterCallbacks, lend_buffer, take_buffer)) return;
  for (size_t i = 0; i < sizeof kinds / sizeof *kinds; ++i) CUPTI(cuptiActivityEnable, kinds[i]);
  atexit(at_exit);

  sigset_t all, usual;  // The program's signals are for its own threads.
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &usual);
  pthread_t thread;
  if (pthread_create(&thread, NULL, flush_now_and_then, NULL) == 0) pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &usual, NULL);
}
