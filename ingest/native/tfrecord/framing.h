// TFRecord framing: an 8-byte length and its checksum, then the payload and its checksum.
#pragma once

#include <optional>

#include "core/buffer.h"

namespace ingest::tfrecord {

enum class Damage { length_checksum, payload_checksum, too_long, cut_header, cut_payload };

struct DamagedSpan {
    size_t row;
    Damage damage;
    uint64_t length;  // as the header states it
};

struct Framed {
    Buffer spans;  // one Span for each record and each damaged stretch
    std::vector<DamagedSpan> damaged;
    size_t next = 0;    // where the first record that is not in `spans` starts
    size_t needed = 0;  // if not 0, `data` must be this long to go on
};

// The records that start in [start, stop). `last` says that nothing follows `data`.
Framed frame(Bytes data, size_t start, size_t stop, bool last, uint64_t longest);

// The first offset from `start` that holds a length and its checksum.
std::optional<size_t> find_header(Bytes data, size_t start);

}  // namespace ingest::tfrecord
