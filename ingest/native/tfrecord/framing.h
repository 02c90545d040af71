// TFRecord framing: an 8-byte length and its checksum, then the payload and its checksum.
#pragma once

#include <optional>

#include "core/buffer.h"
#include "files/file_reader.h"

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

// Adds the spans of the records that fill `size` bytes of a file from `offset`, as if those bytes lay at `base`. It reads
// only their headers, and only from the page cache. Anything but whole records is `Unreadable`.
void frame_in_file(FileReader& reader, const ListedFile& file, uint64_t offset, uint32_t size, uint32_t base,
                   uint64_t longest, Buffer& spans);

// Whether these bytes are exactly one record, and both its checksums hold.
bool is_whole_record(Bytes record);

// The first offset from `start` that holds a length and its checksum.
std::optional<size_t> find_header(Bytes data, size_t start);

}  // namespace ingest::tfrecord
