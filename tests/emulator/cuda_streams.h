// Streams, events and graphs. The null stream runs its work at once, and any other only when it is stepped or waited
// for, so a missing wait shows. A graph is one stream's calls, which each launch makes again.
// cuda_streams.cpp has the code, since the standard containers would cost each test's build half a second.
#pragma once

#include "device.hpp"

#define CUDART_VERSION 13000

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorInvalidConfiguration = 9,
  cudaErrorDeviceUninitialized = 201,
  cudaErrorInvalidResourceHandle = 400,
  cudaErrorNotSupported = 801,
  cudaErrorStreamCaptureUnsupported = 900,
  cudaErrorStreamCaptureInvalidated = 901,
  cudaErrorStreamCaptureIsolation = 905,
};
enum cudaStreamCaptureStatus { cudaStreamCaptureStatusNone, cudaStreamCaptureStatusActive };
enum cudaStreamCaptureMode { cudaStreamCaptureModeGlobal, cudaStreamCaptureModeRelaxed = 2 };
constexpr unsigned cudaStreamNonBlocking = 1, cudaEventDisableTiming = 2, cudaEventWaitExternal = 1,
                   cudaEventRecordExternal = 1, cudaEnableDefault = 0, cudaUserObjectNoDestructorSync = 1,
                   cudaGraphUserObjectMove = 1;

using cudaStream_t = struct EmulatedStream*;
using cudaEvent_t = struct EmulatedEvent*;
using cudaGraph_t = struct EmulatedGraph*;
using cudaGraphExec_t = cudaGraph_t;
using cudaUserObject_t = struct EmulatedUserObject*;
using cudaHostFn_t = void (*)(void*);

namespace emulator {

// Runs its next piece of work, if it has any.
bool step(cudaStream_t stream);

// These are for a stream other than the null one.
cudaError_t issue_copy(void* to, const void* from, size_t size, cudaStream_t stream);
cudaError_t issue_device_copy(void* to, const void* from, size_t size, cudaStream_t stream);
cudaError_t issue_fill(void* to, int byte, size_t size, cudaStream_t stream);
cudaError_t issue_launch(const Kernel& kernel, dim3 grid, dim3 block, void** parameters, size_t shared,
                         cudaStream_t stream);

}  // namespace emulator

cudaError_t cudaDeviceReset();
cudaError_t cudaGetDriverEntryPointByVersion(const char*, void** function, unsigned, unsigned long long);
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned);
cudaError_t cudaEventCreate(cudaEvent_t* event);
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream = nullptr);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags);
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph);
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status);
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph);
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* runnable, cudaGraph_t graph, unsigned long long);
cudaError_t cudaGraphLaunch(cudaGraphExec_t runnable, cudaStream_t stream);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t runnable);
cudaError_t cudaUserObjectCreate(cudaUserObject_t* object, void* data, cudaHostFn_t destroy, unsigned, unsigned);
cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph, cudaUserObject_t object, unsigned, unsigned);
