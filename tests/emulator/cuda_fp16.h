#pragma once

#include "narrow_float.hpp"

using __half = emulator::NarrowFloat<uint16_t, 5>;
