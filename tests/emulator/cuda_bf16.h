#pragma once

#include "narrow_float.hpp"

using __nv_bfloat16 = emulator::NarrowFloat<uint16_t, 8>;
