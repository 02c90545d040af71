// Buffers that have been handed to Python. They can be found again by address, which is how the kernel knows that the
// memory of an Arrow array is its own and may be written to: the Arrow C data interface marks all memory read-only.
#pragma once

#include <memory>

#include "core/buffer.h"

namespace ingest {

using SharedBuffer = std::shared_ptr<const Buffer>;

SharedBuffer share(Buffer buffer);

// The shared buffer that holds all of `bytes`, or null.
SharedBuffer find_shared(Bytes bytes);

}  // namespace ingest
