#include "launch.h"

#include <string.h>

enum { MOST_PARAMETERS = 4096, LEAST_ADDRESS = 1 << 20, ADDRESS_BITS = 57 };

// The three kinds of plain launch start with the same parameters, and each _ptsz twin has its original's.
Launch launch_of(CUpti_CallbackId id, const void* given) {
  Launch launch = {.cooperative = id == ID(cuLaunchCooperativeKernel) || id == ID(cuLaunchCooperativeKernel_ptsz)};
  if (id == ID(cuLaunchKernelEx) || id == ID(cuLaunchKernelEx_ptsz)) {
    const cuLaunchKernelEx_params* p = given;
    launch = (Launch){p->f, *p->config, 0, p->kernelParams, p->extra};
  } else {
    const cuLaunchKernel_params* p = given;
    launch.handle = p->f;
    launch.config = (CUlaunchConfig){p->gridDimX,  p->gridDimY,       p->gridDimZ, p->blockDimX, p->blockDimY,
                                     p->blockDimZ, p->sharedMemBytes, p->hStream,  NULL,         0};
    launch.parameters = p->kernelParams;
    launch.extra = launch.cooperative ? NULL : p->extra;
  }
  const int per_thread =
      id == ID(cuLaunchKernel_ptsz) || id == ID(cuLaunchKernelEx_ptsz) || id == ID(cuLaunchCooperativeKernel_ptsz);
  if (per_thread && launch.config.hStream == NULL) launch.config.hStream = CU_STREAM_PER_THREAD;
  return launch;
}

const char* name_of(const Launch* launch) {
  const char* name = NULL;
  if (DRIVER(cuFuncGetName)(&name, launch->handle) != CUDA_SUCCESS) {
    DRIVER(cuKernelGetName)(&name, (CUkernel)launch->handle);
  }
  return name ? name : "unnamed";
}

// This loads its module, if that was put off.
static CUfunction function_of(const Launch* launch) {
  CUmodule module;
  CUfunction function = launch->handle;
  if (DRIVER(cuFuncGetModule)(&module, function) != CUDA_SUCCESS) {
    DRIVER(cuKernelGetFunction)(&function, (CUkernel)launch->handle);
  }
  return function;
}

CUmodule module_of(const Launch* launch) {
  CUmodule module = NULL;
  DRIVER(cuFuncGetModule)(&module, function_of(launch));
  return module;
}

Range range_at(CUdeviceptr address) {
  CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                 CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  Range range = {0};
  DRIVER(cuPointerGetAttributes)(3, asked, (void*[]){&range.type, &range.managed, &range.device}, address);
  if (range.type) DRIVER(cuMemGetAddressRange)(&range.start, &range.size, address);
  return range;
}

// Its bytes, and for each word that lies in an allocation, the word's offset and that allocation.
static void write_parameter(FILE* out, const unsigned char* bytes, size_t size) {
  fputc('"', out);
  for (size_t i = 0; i < 2 * size; ++i) fputc("0123456789abcdef"[bytes[i / 2] >> (i % 2 ? 0 : 4) & 15], out);
  fputs("\", [", out);
  const char* comma = "";
  for (size_t offset = 0; offset + sizeof(CUdeviceptr) <= size; offset += sizeof(CUdeviceptr)) {
    CUdeviceptr word;
    memcpy(&word, bytes + offset, sizeof word);
    const Range range = word >= LEAST_ADDRESS && !(word >> ADDRESS_BITS) ? range_at(word) : (Range){0};
    if (range.size) {
      fprintf(out, "%s[%zu, %llu, %zu]", comma, offset, range.start, range.size);
      comma = ", ";
    }
  }
  fputc(']', out);
}

// They come one by one, or packed into one buffer.
static void write_parameters(FILE* out, const Launch* launch, CUfunction function) {
  const unsigned char* packed = NULL;
  size_t packed_size = 0, offset, size;
  for (void** at = launch->extra; at && *at != CU_LAUNCH_PARAM_END; at += 2) {
    if (*at == CU_LAUNCH_PARAM_BUFFER_POINTER) packed = at[1];
    if (*at == CU_LAUNCH_PARAM_BUFFER_SIZE) packed_size = *(size_t*)at[1];
  }
  CUresult status = CUDA_SUCCESS;
  fputs("\"parameters\": [", out);
  for (int i = 0; i < MOST_PARAMETERS && !(status = DRIVER(cuFuncGetParamInfo)(function, i, &offset, &size)); ++i) {
    fprintf(out, "%s[%zu, ", i ? ", " : "", size);
    if (launch->parameters) {
      write_parameter(out, launch->parameters[i], size);
    } else {
      const size_t left = offset < packed_size ? packed_size - offset : 0;
      write_parameter(out, packed + offset, left < size ? left : size);
    }
    fputc(']', out);
  }
  // That error only says that there are no more.
  fprintf(out, "], \"status\": %d", status == CUDA_ERROR_INVALID_VALUE ? 0 : status);
}

static void write_configuration(FILE* out, const CUlaunchConfig* c) {
  CUstreamCaptureStatus in_graph = CU_STREAM_CAPTURE_STATUS_NONE;
  DRIVER(cuStreamIsCapturing)(c->hStream, &in_graph);
  fprintf(out, "\"grid\": [%u, %u, %u], ", c->gridDimX, c->gridDimY, c->gridDimZ);
  fprintf(out, "\"block\": [%u, %u, %u], ", c->blockDimX, c->blockDimY, c->blockDimZ);
  fprintf(out, "\"shared_bytes\": %u, \"in_graph\": %d, \"attributes\": [", c->sharedMemBytes, in_graph != 0);
  for (unsigned i = 0; i < c->numAttrs; ++i) {
    unsigned words[3];
    memcpy(words, &c->attrs[i].value, sizeof words);
    fprintf(out, "%s[%d, %u, %u, %u]", i ? ", " : "", c->attrs[i].id, words[0], words[1], words[2]);
  }
  fputs("], ", out);
}

char* describe(const Launch* launch) {
  const CUfunction function = function_of(launch);
  int registers = 0, carveout = 0, major = 0, minor = 0;
  CUdevice device = 0;
  CUlibrary library = NULL;
  DRIVER(cuFuncGetAttribute)(&registers, CU_FUNC_ATTRIBUTE_NUM_REGS, function);
  DRIVER(cuFuncGetAttribute)(&carveout, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, function);
  DRIVER(cuCtxGetDevice)(&device);
  DRIVER(cuDeviceGetAttribute)(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  DRIVER(cuDeviceGetAttribute)(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  if (function != launch->handle) DRIVER(cuKernelGetLibrary)(&library, (CUkernel)launch->handle);
  char* text = NULL;
  size_t length;
  FILE* out = open_memstream(&text, &length);
  if (out == NULL) return NULL;
  fprintf(out, "{\"symbol\": \"%s\", \"registers\": %d, \"carveout\": %d, ", name_of(launch), registers, carveout);
  fprintf(out, "\"device\": %d, \"capability\": %d, ", device, 10 * major + minor);
  fprintf(out, "\"module\": %zu, \"library\": %zu, ", (size_t)module_of(launch), (size_t)library);
  fprintf(out, "\"cooperative\": %d, ", launch->cooperative);
  write_configuration(out, &launch->config);
  write_parameters(out, launch, function);
  fputs("}\n", out);
  fclose(out);
  return text;
}
