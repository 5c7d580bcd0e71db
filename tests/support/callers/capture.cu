#include <optional>

#include "aes128_ctr.cuh"

// The error of a call while its stream is captured, or -1 if that spoils the capture.
extern "C" int capture(bool prepared, bool meant) {
  const uint8_t key[16] = {1}, counter[16] = {2};
  tuned::aes128_ctr_prepared kept;
  tuned::aes128_ctr_prepare(key, &kept);
  char* data;
  cudaMalloc(&data, 64);
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  std::optional<tuned::aes128_ctr_allow_replay> replay;
  if (meant) replay.emplace();
  const cudaError_t error = prepared ? tuned::aes128_ctr_with_prepared(kept, counter, data, data, 64, stream)
                                     : tuned::aes128_ctr(key, counter, data, data, 64, stream);
  cudaGraph_t graph;
  return cudaStreamEndCapture(stream, &graph) == cudaSuccess ? error : -1;
}
