// The key schedule and the reading of a block are the AES template's.
#pragma once

#include "aes/host.hpp"
