#pragma once

#include "narrow_float.hpp"

#define __CUDA_FP16_TYPES_EXIST__
using __half = emulator::NarrowFloat<uint16_t, 5>;
