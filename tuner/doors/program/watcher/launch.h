// A launch as the driver is given it.
#pragma once
#include "watcher.h"

#include <stdio.h>

#define ID(name) CUPTI_DRIVER_TRACE_CBID_##name

typedef struct {
  CUfunction handle;  // It may be a CUkernel.
  CUlaunchConfig config;
  int cooperative;
  void **parameters, **extra;
} Launch;

typedef struct {
  CUdeviceptr start;
  size_t size;  // 0 where the driver knows no memory.
  int type, managed, device;
} Range;

INTERNAL Launch launch_of(CUpti_CallbackId id, const void* given);
INTERNAL const char* name_of(const Launch* launch);
INTERNAL CUmodule module_of(const Launch* launch);
INTERNAL Range range_at(CUdeviceptr address);
INTERNAL char* describe(const Launch* launch);  // One line of JSON, for the caller to free. NULL with no memory.

INTERNAL void start_trace(CUpti_SubscriberHandle subscriber);
INTERNAL void trace_launch(const Launch* launch);
INTERNAL void trace_refusal(void);
INTERNAL void trace_call(const char* function, const void* parameters);
INTERNAL void trace_readback(const char* function, const void* parameters);  // After the call has succeeded.
