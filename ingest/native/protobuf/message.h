// Any protobuf message, taken apart one level at a time. The caller knows what the fields mean.
#pragma once

#include "core/buffer.h"

namespace ingest::message {

// Every occurrence of one field in a run of messages.
struct Occurrences {
    Buffer bytes;    // their encoded values, end to end, without tags or lengths
    Buffer offsets;  // int64: where each starts in `bytes`, and the end
    Buffer firsts;   // int64: each message's first occurrence, and the end
};

// `numbers` ascend. Both functions throw wire::Malformed.
std::vector<Occurrences> split(const std::vector<Bytes>& messages, const std::vector<uint32_t>& numbers);

// The uint64 values of a run of varints.
Buffer read_varints(Bytes run);

}  // namespace ingest::message
