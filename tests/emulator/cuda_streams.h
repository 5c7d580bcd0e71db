// Streams, events and graphs. The null stream runs its work at once, and any other only when it is stepped or waited
// for, so a missing wait shows. A graph is one stream's calls, which each launch makes again.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <vector>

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
enum cudaStreamCaptureMode { cudaStreamCaptureModeGlobal };
constexpr unsigned cudaStreamNonBlocking = 1, cudaEventDisableTiming = 2, cudaEventWaitExternal = 1,
                   cudaEventRecordExternal = 1, cudaEnableDefault = 0, cudaUserObjectNoDestructorSync = 1,
                   cudaGraphUserObjectMove = 1;

using cudaStream_t = struct EmulatedStream*;
using cudaEvent_t = struct EmulatedEvent*;
using cudaGraph_t = struct EmulatedGraph*;
using cudaUserObject_t = std::shared_ptr<void>*;
using cudaHostFn_t = void (*)(void*);

struct EmulatedGraph {
  unsigned long long id;
  std::vector<std::function<void(cudaStream_t)>> calls;
  std::vector<std::shared_ptr<void>> owned;
};

struct EmulatedStream {
  std::deque<std::function<void()>> work;
  unsigned long long queued, done;
  cudaGraph_t capture;
};

struct EmulatedEvent {
  unsigned long long context;
  cudaStream_t stream;  // It is reached when this has done so much.
  unsigned long long place;
  unsigned long long capture;  // Where it was last recorded, or 0.
};

namespace emulator {

inline unsigned long long context = 1, captures = 0;

inline void queue(cudaStream_t stream, std::function<void()> work) {
  if (stream == nullptr) return work();
  stream->work.push_back(work);
  ++stream->queued;
}

inline cudaError_t issue(cudaStream_t stream, std::function<void(cudaStream_t)> call) {
  if (stream != nullptr && stream->capture != nullptr) stream->capture->calls.push_back(call);
  else call(stream);
  return cudaSuccess;
}

// Runs its next piece of work, if it has any.
inline bool step(cudaStream_t stream) {
  if (stream == nullptr || stream->work.empty()) return false;
  const auto work = stream->work.front();
  stream->work.pop_front();
  work();
  return ++stream->done, true;
}

inline unsigned long long capture_of(cudaStream_t stream) { return stream && stream->capture ? stream->capture->id : 0; }

inline int context_id(void*, unsigned long long* id) { return *id = context, 0; }

}  // namespace emulator

inline cudaError_t cudaDeviceReset() { return ++emulator::context, cudaSuccess; }

inline cudaError_t cudaGetDriverEntryPointByVersion(const char*, void** function, unsigned, unsigned long long) {
  return *function = reinterpret_cast<void*>(&emulator::context_id), cudaSuccess;
}

inline cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  return *stream = new EmulatedStream{}, cudaSuccess;
}

inline cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  while (emulator::step(stream)) continue;
  return cudaSuccess;
}

inline cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  return *event = new EmulatedEvent{emulator::context, nullptr, 0, 0}, cudaSuccess;
}

inline cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, 0); }

inline cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  if (event->context != emulator::context) return cudaErrorInvalidResourceHandle;
  event->capture = flags == cudaEventRecordExternal ? 0 : emulator::capture_of(stream);
  if (event->capture != 0) return cudaSuccess;
  return emulator::issue(stream, [event](cudaStream_t on) { event->stream = on, event->place = on ? on->queued : 0; });
}

inline cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream = nullptr) {
  return cudaEventRecordWithFlags(event, stream, 0);
}

inline cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  if (event->context != emulator::context) return cudaErrorInvalidResourceHandle;
  if (flags != cudaEventWaitExternal && (event->capture != 0 || emulator::capture_of(stream) != 0)) {
    return event->capture == emulator::capture_of(stream) ? cudaSuccess : cudaErrorStreamCaptureIsolation;
  }
  return emulator::issue(stream, [event](cudaStream_t on) {
    emulator::queue(on, [earlier = *event] {
      while (earlier.stream != nullptr && earlier.stream->done < earlier.place) emulator::step(earlier.stream);
    });
  });
}

inline cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  return stream->capture = new EmulatedGraph{++emulator::captures, {}, {}}, cudaSuccess;
}

inline cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return *graph = stream->capture, stream->capture = nullptr, cudaSuccess;
}

inline cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return *status = emulator::capture_of(stream) ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone, cudaSuccess;
}

inline cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                            unsigned long long* id, cudaGraph_t* graph) {
  *id = emulator::capture_of(stream);
  *graph = stream ? stream->capture : nullptr;
  return cudaStreamIsCapturing(stream, status);
}

using cudaGraphExec_t = cudaGraph_t;

inline cudaError_t cudaGraphInstantiate(cudaGraphExec_t* runnable, cudaGraph_t graph, unsigned long long) {
  return *runnable = new EmulatedGraph(*graph), cudaSuccess;
}

inline cudaError_t cudaGraphLaunch(cudaGraphExec_t runnable, cudaStream_t stream) {
  for (const auto& call : runnable->calls) call(stream);
  return cudaSuccess;
}

inline cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return delete graph, cudaSuccess; }
inline cudaError_t cudaGraphExecDestroy(cudaGraphExec_t runnable) { return cudaGraphDestroy(runnable); }

inline cudaError_t cudaUserObjectCreate(cudaUserObject_t* object, void* data, cudaHostFn_t destroy, unsigned, unsigned) {
  return *object = new std::shared_ptr<void>(data, destroy), cudaSuccess;
}

inline cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph, cudaUserObject_t object, unsigned, unsigned) {
  graph->owned.push_back(*object);
  return delete object, cudaSuccess;
}
