// Calls of tests/own's header that would overlap. Each function returns the number of wrong values and errors.
#include <thread>
#include <vector>

#include "blur.cuh"

#ifdef __CUDACC__
constexpr int kWidth = 65536, kHeight = 40, kRounds = 200;
#else
constexpr int kWidth = 8, kHeight = 1, kRounds = 2;
#endif

// A stream whose calls all have one weight, and add to one image, so that a single wrong call shows.
struct Caller {
  float weight, *image, *source;
  cudaStream_t stream;
  int calls = 0, errors = 0;

  explicit Caller(float own) : weight(own) {
    const std::vector<float> ones((kWidth + 4) * kHeight, 1), zeros(kWidth * kHeight, 0);
    cudaMalloc(&source, 4 * ones.size());
    cudaMalloc(&image, 4 * zeros.size());
    cudaMemcpy(source, ones.data(), 4 * ones.size(), cudaMemcpyHostToDevice);
    cudaMemcpy(image, zeros.data(), 4 * zeros.size(), cudaMemcpyHostToDevice);
    cudaStreamSynchronize(0);
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  }

  void enqueue() {
    std::vector<float> weights(5, weight);
    errors += tuned::blur(image, source, weights.data(), 1, kWidth, kHeight, 1, stream) != cudaSuccess;
    weights.assign(5, -1);  // The header keeps no argument, so a graph must not read these.
  }

  void call() { enqueue(), ++calls; }

  void begin_capture() { errors += cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) != cudaSuccess; }

  cudaGraphExec_t end_capture() {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t runnable = nullptr;
    errors += cudaStreamEndCapture(stream, &graph) != cudaSuccess;
    errors += cudaGraphInstantiate(&runnable, graph, 0) != cudaSuccess;
    cudaGraphDestroy(graph);
    return runnable;
  }

  cudaGraphExec_t two_calls() {
    begin_capture();
    enqueue();
    enqueue();
    return end_capture();
  }

  void replay(cudaGraphExec_t two) { errors += cudaGraphLaunch(two, stream) != cudaSuccess, calls += 2; }

  int wrong() {
    std::vector<float> values(kWidth * kHeight);
    errors += cudaStreamSynchronize(stream) != cudaSuccess;
    cudaMemcpy(values.data(), image, 4 * values.size(), cudaMemcpyDeviceToHost);
    for (const float value : values) errors += value != 5 * weight * calls;
    cudaFree(image);
    cudaFree(source);
    return errors;
  }
};

static int wrong(Caller& a, Caller& b) {
#ifndef __CUDACC__
  for (bool busy = true; busy;) busy = emulator::step(a.stream) | emulator::step(b.stream);
#endif
  return a.wrong() + b.wrong();
}

extern "C" int two_streams() {
  Caller a(1), b(2);
  for (int i = 0; i < kRounds; ++i) a.call(), b.call();
  return wrong(a, b);
}

extern "C" int two_graphs() {
  Caller a(1), b(2);
  cudaGraphExecDestroy(a.two_calls());
  const cudaGraphExec_t of_a = a.two_calls(), of_b = b.two_calls();
  for (int i = 0; i < kRounds; ++i) a.replay(of_a), b.replay(of_b);
  return wrong(a, b);
}

extern "C" int a_graph_and_a_stream() {
  Caller a(1), b(2);
  const cudaGraphExec_t of_a = a.two_calls();
  for (int i = 0; i < kRounds; ++i) a.replay(of_a), b.call();
  return wrong(a, b);
}

extern "C" int after_a_reset() {
  const int before = two_streams();
  cudaDeviceReset();
  return before + two_streams();
}

#ifdef __CUDACC__
extern "C" int two_threads() {
  Caller a(1), b(2);
  const auto work = [](Caller* caller) {
    for (int i = 0; i < kRounds; ++i) caller->call();
  };
  std::thread other(work, &a);
  work(&b);
  other.join();
  return wrong(a, b);
}

extern "C" int two_branches_of_a_graph() {
  Caller a(1), b(2);
  cudaEvent_t event;
  cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  a.begin_capture();
  cudaEventRecord(event, a.stream);
  cudaStreamWaitEvent(b.stream, event, 0);
  for (int i = 0; i < 2; ++i) a.enqueue(), b.enqueue();
  cudaEventRecord(event, b.stream);
  cudaStreamWaitEvent(a.stream, event, 0);
  const cudaGraphExec_t both = a.end_capture();
  for (int i = 0; i < kRounds; ++i) a.replay(both), b.calls += 2;
  cudaStreamSynchronize(a.stream);
  return wrong(a, b);
}
#else
// After a call, how many of the weights are still in constant memory.
extern "C" int weights_left() {
  Caller a(1);
  a.call();
  int left = a.wrong() ? -100 : 0;
  for (const float weight : tuned::blur_detail::variant_0::weights) left += weight != 0;
  return left;
}
#endif
