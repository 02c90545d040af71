#include "tfrecord/framing.h"

#include "core/crc32c.h"

namespace ingest::tfrecord {
namespace {

constexpr size_t kHeader = 12, kFooter = 4;
// How far the end of a damaged record is looked for. Stored positions depend on these two.
constexpr size_t kSearchBytes = size_t{64} << 20;
constexpr int kSearchBreaks = 64;

struct NeedsMore {
    size_t size;
};

bool matches(uint32_t crc, const uint8_t* stored) {
    return (crc >> 15 | crc << 17) + 0xA282EAD8 == load<uint32_t>(stored);
}

bool is_header(const uint8_t* at) { return matches(crc32c({at, at + 8}), at + 8); }

// Tests the length's upper half first, which spares nearly all checksums in a search.
bool may_start_record(const uint8_t* at) { return !load<uint32_t>(at + 4) && is_header(at); }

bool are_zeros(const uint8_t* at) { return !(load<uint64_t>(at) | load<uint64_t>(at + 8) | load<uint64_t>(at + 16)); }

struct Framer {
    Bytes data;
    bool last;
    uint64_t longest;

    bool has(size_t size) const {
        if (size > data.size() && !last) throw NeedsMore{size};
        return size <= data.size();
    }

    bool payload_holds(size_t at, size_t length) const {
        const uint8_t* payload = data.begin + at + kHeader;
        return matches(crc32c({payload, payload + length}), payload + length);
    }

    // The size of the record at `at` if both its checksums hold, else 0.
    size_t whole_record(size_t at) const {
        if (!has(at + kHeader) || !may_start_record(data.begin + at)) return 0;
        const uint64_t length = load<uint64_t>(data.begin + at);
        const size_t size = kHeader + length + kFooter;
        return length <= longest && has(at + size) && payload_holds(at, length) ? size : 0;
    }

    size_t next_record(size_t at, size_t limit) const {
        while (at < limit && has(at + 1) && !whole_record(at)) {
            ++at;
            // A header is never all zeros, and a file that was sized ahead and then cut short ends in many.
            while (at + 8 <= limit && at + 24 <= data.size() && are_zeros(data.begin + at)) at += 8;
        }
        return at;
    }

    // Where the record with a damaged header at `start` ends. The next whole record may lie inside
    // its payload (a TFRecord file stored in a feature), so prefer one that follows its checksum.
    size_t end_of_damage(size_t start) const {
        const size_t limit = start + kSearchBytes, first = next_record(start + 1, limit);
        size_t summed = start + kHeader, at = first;
        uint32_t crc = 0;
        for (int breaks = 0; breaks < kSearchBreaks && at < limit; ++breaks) {
            if (at >= summed + kFooter) {
                crc = crc32c({data.begin + summed, data.begin + at - kFooter}, crc);
                summed = at - kFooter;
                if (matches(crc, data.begin + summed)) return at;
            }
            if (!has(at + 1)) break;
            for (size_t size; at < limit && (size = whole_record(at));) at += size;
            // It goes on as framing from `first` would, so that data cut at a later span gives the same answer.
            const bool has_length = at < limit && has(at + kHeader) && is_header(data.begin + at);
            const uint64_t length = has_length ? load<uint64_t>(data.begin + at) : UINT64_MAX;
            if (length > longest) at = next_record(at, limit);
            else at = has(at + kHeader + length + kFooter) ? at + kHeader + length + kFooter : data.size();
        }
        return first;
    }

    // Notes the record or damage at `at`, and returns its end.
    size_t step(size_t at, Framed& out) const {
        uint64_t length = 0;
        const auto damaged = [&](Damage damage, size_t end) {
            out.damaged.push_back({out.spans.count<Span>(), damage, length});
            return end;
        };
        if (!has(at + kHeader)) return damaged(Damage::cut_header, data.size());
        length = load<uint64_t>(data.begin + at);
        if (!is_header(data.begin + at)) return damaged(Damage::length_checksum, end_of_damage(at));
        if (length > longest) return damaged(Damage::too_long, end_of_damage(at));
        const size_t end = at + kHeader + length + kFooter;
        if (!has(end)) return damaged(Damage::cut_payload, data.size());
        return payload_holds(at, length) ? end : damaged(Damage::payload_checksum, end);
    }
};

}  // namespace

Framed frame(Bytes data, size_t start, size_t stop, bool last, uint64_t longest) {
    const Framer framer{data, last, std::min<uint64_t>(longest, INT32_MAX)};
    Framed out;
    out.next = start;
    try {
        while (out.next < stop && framer.has(out.next + 1)) {
            const size_t end = framer.step(out.next, out);
            out.spans.push(Span{static_cast<uint32_t>(out.next), static_cast<uint32_t>(end - out.next)});
            out.next = end;
        }
    } catch (const NeedsMore& more) {
        out.needed = more.size;
    }
    return out;
}

void frame_in_file(FileReader& reader, const ListedFile& file, uint64_t offset, uint32_t size, uint32_t base,
                   uint64_t longest, Buffer& spans) {
    for (uint64_t at = 0; at < size;) {
        uint8_t header[kHeader];
        reader.read_cached(file, offset + at, header, kHeader);
        const uint64_t length = load<uint64_t>(header), record = kHeader + length + kFooter;
        if (!may_start_record(header) || length > longest || at + record > size) throw Unreadable{};
        spans.push(Span{static_cast<uint32_t>(base + at), static_cast<uint32_t>(record)});
        at += record;
    }
}

bool is_whole_record(Bytes record) {
    const size_t size = record.size();
    return size && Framer{record, true, INT32_MAX}.whole_record(0) == size;
}

std::optional<size_t> find_header(Bytes data, size_t start) {
    for (size_t at = start; at < data.size() && data.size() - at >= kHeader; ++at)
        if (may_start_record(data.begin + at)) return at;
    return std::nullopt;
}

}  // namespace ingest::tfrecord
