// Known launches: from several threads, each with a stream, and from a graph. With an argument, only that many ticks.
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

constexpr int THREADS = 4, LAUNCHES = 250, REPLAYS = 20, FLOATS = 1 << 20;

__global__ void tick() {}

__global__ void __launch_bounds__(256) add_one(float* x) { x[blockIdx.x * blockDim.x + threadIdx.x] += 1; }

namespace shapes {
template <int FACTOR>
__global__ void scale(float* x) {
  x[(blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x] *= FACTOR;
}
}  // namespace shapes

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
  std::exit(1);
}

void add_in_a_stream(float* x) {
  cudaStream_t stream;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  for (int i = 0; i < LAUNCHES; ++i) add_one<<<FLOATS / THREADS / 256, 256, 0, stream>>>(x);
  check(cudaStreamSynchronize(stream));
}

void scale_in_a_graph(float* x) {
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t instance;
  check(cudaStreamCreate(&stream));
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int i = 0; i < 2; ++i) shapes::scale<-1><<<dim3(64, 32), 128, 1024, stream>>>(x);
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiateWithFlags(&instance, graph, 0));
  for (int i = 0; i < REPLAYS; ++i) check(cudaGraphLaunch(instance, stream));
  check(cudaStreamSynchronize(stream));
}

int main(int count, char** arguments) {
  if (count > 1) {
    for (long left = std::atol(arguments[1]); left > 0; --left) tick<<<1, 32>>>();
    check(cudaDeviceSynchronize());
    return 0;
  }
  float* x;
  check(cudaMalloc(&x, FLOATS * sizeof(float)));
  check(cudaMemset(x, 0, FLOATS * sizeof(float)));
  check(cudaDeviceSynchronize());
  std::vector<std::thread> threads;
  for (int i = 0; i < THREADS; ++i) threads.emplace_back(add_in_a_stream, x + i * (FLOATS / THREADS));
  for (auto& thread : threads) thread.join();
  scale_in_a_graph(x);
  shapes::scale<-1><<<1, 32>>>(x);
  std::vector<float> result(FLOATS);
  check(cudaMemcpy(result.data(), x, FLOATS * sizeof(float), cudaMemcpyDeviceToHost));
  return result.front() == -LAUNCHES && result.back() == LAUNCHES ? 0 : 2;
}
