#include "cuda.h"
#include "cuda_streams.h"

#include <deque>
#include <functional>
#include <memory>
#include <vector>

struct EmulatedUserObject {
  std::shared_ptr<void> data;
};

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

unsigned long long context = 1, captures = 0;

void queue(cudaStream_t stream, std::function<void()> work) {
  if (stream == nullptr) return work();
  stream->work.push_back(work);
  ++stream->queued;
}

cudaError_t issue(cudaStream_t stream, std::function<void(cudaStream_t)> call) {
  if (stream != nullptr && stream->capture != nullptr) stream->capture->calls.push_back(call);
  else call(stream);
  return cudaSuccess;
}

bool step(cudaStream_t stream) {
  if (stream == nullptr || stream->work.empty()) return false;
  const auto work = stream->work.front();
  stream->work.pop_front();
  work();
  return ++stream->done, true;
}

unsigned long long capture_of(cudaStream_t stream) { return stream && stream->capture ? stream->capture->id : 0; }

int context_id(void*, unsigned long long* id) { return *id = context, 0; }

cudaError_t issue_copy(void* to, const void* from, size_t size, cudaStream_t stream) {
  return issue(stream, [=](cudaStream_t on) {  // A graph reads `from` at each launch.
    const std::vector<char> staged(static_cast<const char*>(from), static_cast<const char*>(from) + size);
    queue(on, [to, staged] { memcpy(to, staged.data(), staged.size()); });
  });
}

cudaError_t issue_device_copy(void* to, const void* from, size_t size, cudaStream_t stream) {
  return issue(stream, [=](cudaStream_t on) { queue(on, [=] { memcpy(to, from, size); }); });
}

cudaError_t issue_fill(void* to, int byte, size_t size, cudaStream_t stream) {
  return issue(stream, [=](cudaStream_t on) { queue(on, [=] { memset(to, byte, size); }); });
}

cudaError_t issue_launch(const Kernel& kernel, dim3 grid, dim3 block, void** parameters, size_t shared,
                         cudaStream_t stream) {
  std::vector<std::vector<char>> values;
  for (int i = 0; i < kernel.parameter_count; ++i) {
    char* const value = static_cast<char*>(parameters[i]);
    values.emplace_back(value, value + kernel.parameter_sizes[i]);
  }
  const auto run = [=] {
    std::vector<void*> pointers;
    for (const auto& value : values) pointers.push_back(const_cast<char*>(value.data()));
    emulator_launch(&kernel, &grid, &block, shared, pointers.data());
  };
  return issue(stream, [run](cudaStream_t on) { queue(on, run); });
}

}  // namespace emulator

cudaError_t cudaDeviceReset() { return ++emulator::context, cudaSuccess; }

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned, unsigned long long) {
  *function = nullptr;
  if (strcmp(name, "cuCtxGetId") == 0) *function = reinterpret_cast<void*>(&emulator::context_id);
  if (strcmp(name, "cuTensorMapEncodeTiled") == 0) *function = reinterpret_cast<void*>(&cuTensorMapEncodeTiled);
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  return *stream = new EmulatedStream{}, cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  while (emulator::step(stream)) continue;
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  return *event = new EmulatedEvent{emulator::context, nullptr, 0, 0}, cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, 0); }

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  if (event->context != emulator::context) return cudaErrorInvalidResourceHandle;
  event->capture = flags == cudaEventRecordExternal ? 0 : emulator::capture_of(stream);
  if (event->capture != 0) return cudaSuccess;
  return emulator::issue(stream, [event](cudaStream_t on) { event->stream = on, event->place = on ? on->queued : 0; });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return cudaEventRecordWithFlags(event, stream, 0);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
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

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  return stream->capture = new EmulatedGraph{++emulator::captures, {}, {}}, cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return *graph = stream->capture, stream->capture = nullptr, cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return *status = emulator::capture_of(stream) ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone, cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph) {
  *id = emulator::capture_of(stream);
  *graph = stream ? stream->capture : nullptr;
  return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* runnable, cudaGraph_t graph, unsigned long long) {
  return *runnable = new EmulatedGraph(*graph), cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t runnable, cudaStream_t stream) {
  for (const auto& call : runnable->calls) call(stream);
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return delete graph, cudaSuccess; }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t runnable) { return cudaGraphDestroy(runnable); }

cudaError_t cudaUserObjectCreate(cudaUserObject_t* object, void* data, cudaHostFn_t destroy, unsigned, unsigned) {
  return *object = new EmulatedUserObject{{data, destroy}}, cudaSuccess;
}

cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph, cudaUserObject_t object, unsigned, unsigned) {
  graph->owned.push_back(object->data);
  return delete object, cudaSuccess;
}
