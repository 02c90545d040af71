// The protobuf wire format. Readers throw `Malformed` where the protobuf library refuses the bytes.
#pragma once

#include "core/bytes.h"

namespace ingest::wire {

struct Malformed {};

enum Type : uint32_t { kVarint = 0, kFixed64 = 1, kSized = 2, kGroup = 3, kGroupEnd = 4, kFixed32 = 5 };

constexpr uint32_t tag(uint32_t number, Type type) { return number << 3 | type; }

inline uint64_t read_varint(Bytes& in, int most_bytes = 10) {
    uint64_t value = 0;
    for (int i = 0; i < most_bytes && !in.empty(); ++i) {
        const uint8_t byte = *in.begin++;
        value |= uint64_t{byte & 0x7Fu} << 7 * i;
        if (byte < 0x80) return value;
    }
    throw Malformed{};
}

inline Bytes read_bytes(Bytes& in, uint64_t size) {
    if (size > in.size()) throw Malformed{};
    in.begin += size;
    return {in.begin - size, in.begin};
}

// The value of a varint of up to 8 bytes, given as a word with zeros after it.
inline uint64_t squeeze_varint(uint64_t word) {
    word = (word & 0x007F007F007F007F) | (word & 0x7F007F007F007F00) >> 1;
    word = (word & 0x00003FFF00003FFF) | (word & 0x3FFF00003FFF0000) >> 2;
    return (word & 0x000000000FFFFFFF) | (word & 0x0FFFFFFF00000000) >> 4;
}

// Calls `visit` with each of a packed run of varints. Their ends are found 64 bytes at a time, so
// there is no branch per byte and no load waits for the one before.
template <class Visit>
inline void each_varint(Bytes run, Visit visit) {
    const uint8_t* start = run.begin;
    for (const uint8_t* block = run.begin; block < run.end; block += 64) {
        const size_t size = run.end - block < 64 ? run.end - block : 64;
        uint64_t ends = 0;
        for (size_t at = 0; at < size; at += 8)
            ends |= (~load<uint64_t>(block + at) & kHighBits) * 0x0002040810204081 >> 56 << at;
        for (ends &= ~uint64_t{0} >> (64 - size); ends; ends &= ends - 1) {
            Bytes varint{start, block + __builtin_ctzll(ends) + 1};
            start = varint.end;
            if (varint.size() > 8) visit(read_varint(varint));
            else visit(squeeze_varint(load<uint64_t>(varint.begin) & first_bytes(varint.size())));
        }
    }
    if (start != run.end) throw Malformed{};
}

struct Field {
    uint32_t tag;
    Bytes bytes;  // its encoded value, without any length
};

inline Field read_any_field(Bytes& in, int depth, uint32_t group_end) {
    const uint64_t key = read_varint(in, 5);
    if (key < 8 || key > UINT32_MAX) throw Malformed{};
    Field field{static_cast<uint32_t>(key), {in.begin, in.begin}};
    switch (key & 7) {
        case kVarint: read_varint(in), field.bytes.end = in.begin; break;
        case kFixed64: field.bytes = read_bytes(in, 8); break;
        case kFixed32: field.bytes = read_bytes(in, 4); break;
        case kSized: field.bytes = read_bytes(in, read_varint(in, 5)); break;
        case kGroup:
            if (depth == 100) throw Malformed{};  // protobuf's own limit
            while (read_any_field(in, depth + 1, field.tag + 1).tag != field.tag + 1) {}
            break;
        default:
            if (key != group_end) throw Malformed{};
    }
    return field;
}

inline Field read_field(Bytes& in) {
    const uint8_t* at = in.begin;
    if (in.size() >= 2 && (at[0] & 0x87) == kSized && at[0] >= 8 && at[1] < 0x80) {
        in.begin += 2;
        return {at[0], read_bytes(in, at[1])};
    }
    return read_any_field(in, 0, 0);
}

}  // namespace ingest::wire
