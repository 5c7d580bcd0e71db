#pragma once

#include "narrow_float.hpp"

#define __CUDA_BF16_TYPES_EXIST__
using __nv_bfloat16 = emulator::NarrowFloat<uint16_t, 8>;
