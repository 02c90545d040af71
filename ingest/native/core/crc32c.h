#pragma once

#include "core/bytes.h"

namespace ingest {

// The CRC32C of `data`, continuing from the CRC32C of the bytes before it.
uint32_t crc32c(Bytes data, uint32_t before = 0);

// Turns instructions beyond the platform's baseline on or off, and says whether they are now in use.
bool use_special_instructions(bool wanted);

}  // namespace ingest
