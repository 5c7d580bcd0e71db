// A program with a kernel for each thing that a capture must take or refuse. Its argument says which to run.
#include <cooperative_groups.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

constexpr int N = 1 << 20, BLOCK = 256, GRID = N / BLOCK;

template <int FACTOR>
__global__ void scale(const float* x, float* out, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = FACTOR * x[2 * i];  // The line that is not coalesced.
}

__global__ void accumulate(const float* x, float* sums) { sums[blockIdx.x * BLOCK + threadIdx.x] += x[threadIdx.x]; }

__constant__ float weights[4];
static __device__ float results[BLOCK];
__global__ void weigh() { results[threadIdx.x] = threadIdx.x * weights[threadIdx.x % 4]; }

struct Rows {
  int count;
  float* const* rows;
};
__global__ void through_table(Rows table, float* out) {
  float sum = 0;
  for (int row = 0; row < table.count; ++row) sum += table.rows[row][threadIdx.x];
  out[threadIdx.x] = sum;
}

__global__ void up_to_the_end(const float* begin, const float* end, float* out) {
  const float* own = begin + blockIdx.x * BLOCK + threadIdx.x;
  if (own < end) out[own - begin] = *own + (end - begin);
}

__global__ void atomic_sum(const float* x, float* sums) {
  const int i = blockIdx.x * BLOCK + threadIdx.x;
  atomicAdd(&sums[i % 1024], x[i]);
}

__global__ void compact(unsigned* count, int* out) { out[atomicAdd(count, 1)] = blockIdx.x * BLOCK + threadIdx.x; }

__global__ void in_two_steps(const float* x, float* middle, float* out) {
  const int i = blockIdx.x * BLOCK + threadIdx.x;
  middle[i] = x[i] + 1;
  cooperative_groups::this_grid().sync();
  out[i] = middle[(i + BLOCK) % (gridDim.x * BLOCK)];
}

__global__ void in_clusters(unsigned* out) {
#if __CUDA_ARCH__ >= 900
  out[blockIdx.x * BLOCK + threadIdx.x] = 1 + cooperative_groups::this_cluster().block_rank();
#endif
}

__global__ void sample(cudaTextureObject_t texture, float* out) { out[threadIdx.x] = tex1Dfetch<float>(texture, threadIdx.x); }

__global__ void only_reads(const float* x) {
  if (x[threadIdx.x] < -1) printf("never\n");
}

float* random_floats(size_t count) {
  std::vector<float> values(count);
  for (float& value : values) value = float(rand()) / RAND_MAX;
  float* array;
  cudaMalloc(&array, count * sizeof(float));
  cudaMemcpy(array, values.data(), count * sizeof(float), cudaMemcpyHostToDevice);
  return array;
}

int main(int, char** arguments) {
  const std::string job = arguments[1];
  float *x = random_floats(2 * N), *y = random_floats(2 * N), *out = random_floats(N);
  if (job == "scale") {
    scale<3><<<4, BLOCK>>>(x, out, 4 * BLOCK);
    for (int turn = 0; turn < 3; ++turn) scale<3><<<GRID, BLOCK>>>(x, out, N);
    scale<5><<<4, BLOCK>>>(x, out, 4 * BLOCK);
  } else if (job == "pool") {
    cudaMallocAsync(&out, N * sizeof(float), cudaStreamPerThread);
    scale<3><<<GRID, BLOCK, 0, cudaStreamPerThread>>>(x + 8, out, N / 2);
  } else if (job == "accumulate") {
    accumulate<<<GRID, BLOCK>>>(x, out);
  } else if (job == "weigh") {
    cudaMemcpyToSymbol(weights, x, sizeof weights, 0, cudaMemcpyDeviceToDevice);
    for (int turn = 0; turn < 2; ++turn) weigh<<<1, BLOCK>>>();
    cudaMemcpyFromSymbol(out, results, sizeof results, 0, cudaMemcpyDeviceToDevice);
  } else if (job == "through_table") {
    float *rows[] = {x, y + 64, x + N}, **table;
    cudaMalloc(&table, sizeof rows);
    cudaMemcpy(table, rows, sizeof rows, cudaMemcpyHostToDevice);
    through_table<<<1, BLOCK>>>({3, table}, out);
  } else if (job == "up_to_the_end") {
    float* lower = x < y ? x : y;
    up_to_the_end<<<GRID, BLOCK>>>(lower + N, lower + 2 * N, out);
  } else if (job == "atomic_sum") {
    atomic_sum<<<GRID, BLOCK>>>(x, out);
  } else if (job == "compact") {
    cudaMemset(y, 0, sizeof(unsigned));
    compact<<<GRID, BLOCK>>>(reinterpret_cast<unsigned*>(y), reinterpret_cast<int*>(out));
  } else if (job == "in_two_steps") {
    void* parameters[] = {&x, &y, &out};
    cudaLaunchCooperativeKernel(reinterpret_cast<void*>(in_two_steps), 8, BLOCK, parameters, 0, nullptr);
  } else if (job == "in_clusters") {
    cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {4, 1, 1};
    const cudaLaunchConfig_t config = {8, BLOCK, 0, nullptr, &cluster, 1};
    cudaLaunchKernelEx(&config, in_clusters, reinterpret_cast<unsigned*>(out));
  } else if (job == "sample") {
    cudaResourceDesc resource = {cudaResourceTypeLinear};
    resource.res.linear = {x, cudaCreateChannelDesc<float>(), N * sizeof(float)};
    const cudaTextureDesc settings = {};
    cudaTextureObject_t texture;
    cudaCreateTextureObject(&texture, &resource, &settings, nullptr);
    sample<<<1, BLOCK>>>(texture, out);
  } else if (job == "pinned") {
    cudaMallocHost(&out, BLOCK * sizeof(float));
    scale<3><<<1, BLOCK>>>(x, out, BLOCK);
  } else if (job == "graph") {
    cudaGraph_t graph;
    cudaGraphExec_t runnable;
    cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal);
    scale<3><<<GRID, BLOCK, 0, cudaStreamPerThread>>>(x, out, N);
    cudaStreamEndCapture(cudaStreamPerThread, &graph);
    cudaGraphInstantiate(&runnable, graph);
    cudaGraphLaunch(runnable, cudaStreamPerThread);
  } else if (job == "only_reads") {
    only_reads<<<1, BLOCK>>>(x);
  }
  const cudaError_t error = cudaDeviceSynchronize() ?: cudaGetLastError();
  printf("%s: %s\n", job.c_str(), cudaGetErrorString(error));
  return error != cudaSuccess;
}
