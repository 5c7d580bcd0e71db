#pragma once

#include "narrow_float.hpp"

using __nv_fp8_e4m3 = emulator::NarrowFloat<uint8_t, 4>;
using __nv_fp8_e5m2 = emulator::NarrowFloat<uint8_t, 5>;
