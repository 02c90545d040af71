// Thrift's compact protocol, in which Parquet writes its footer and its page headers. Every read checks its bounds.
#pragma once

#include "core/bytes.h"

namespace ingest::thrift {

struct Malformed {};
// The data ends inside a value, so more of it might make sense.
struct Truncated : Malformed {};

enum Type : uint8_t { kStop, kTrue, kFalse, kByte, kI16, kI32, kI64, kDouble, kBinary, kList, kSet, kMap, kStruct, kUuid };

class Reader {
public:
    explicit Reader(Bytes data) : rest_(data) {}

    const uint8_t* position() const { return rest_.begin; }
    bool at_end() const { return rest_.empty(); }

    Bytes take(uint64_t size) {
        if (size > rest_.size()) throw Truncated{};
        rest_.begin += size;
        return {rest_.begin - size, rest_.begin};
    }

    uint8_t byte() { return *take(1).begin; }

    uint64_t varint() {
        uint64_t value = 0;
        for (int shift = 0; shift < 64; shift += 7) {
            const uint8_t next = byte();
            value |= uint64_t{next & 0x7Fu} << shift;
            if (next < 0x80) return value;
        }
        throw Malformed{};
    }

    int64_t integer(Type type) {
        if (type != kI16 && type != kI32 && type != kI64) throw Malformed{};
        const uint64_t value = varint();
        return static_cast<int64_t>((value >> 1) ^ (0 - (value & 1)));
    }

    Bytes binary(Type type) {
        if (type != kBinary) throw Malformed{};
        return take(varint());
    }

    // Calls `visit(id, type)` for each field of a struct. A field that `visit` does not read is skipped.
    template <class Visit>
    void fields(Type type, Visit visit) {
        if (type != kStruct) throw Malformed{};
        const Nesting nesting(depth_);
        int64_t id = 0;
        while (const uint8_t header = byte()) {
            id = header >> 4 ? id + (header >> 4) : static_cast<int16_t>(integer(kI16));
            const auto field_type = static_cast<Type>(header & 15);
            const uint8_t* before = position();
            visit(id, field_type);
            // A field that is a bool has its value in its type.
            if (position() == before && field_type != kTrue && field_type != kFalse) skip(field_type);
        }
    }

    // Calls `visit(type)` for each item of a list, and `visit` must read it.
    template <class Visit>
    void items(Type type, Visit visit) {
        if (type != kList && type != kSet) throw Malformed{};
        const Nesting nesting(depth_);
        const uint8_t header = byte();
        for (uint64_t left = header >> 4 == 15 ? varint() : header >> 4; left; --left) visit(static_cast<Type>(header & 15));
    }

    // It always takes a byte or more, so a count that lies runs into the end of the data.
    void skip(Type type) {
        switch (type) {
            case kTrue: case kFalse: case kByte: take(1); return;
            case kI16: case kI32: case kI64: varint(); return;
            case kDouble: take(8); return;
            case kUuid: take(16); return;
            case kBinary: binary(type); return;
            case kList: case kSet: return items(type, [this](Type item) { skip(item); });
            case kStruct: return fields(type, [](int64_t, Type) {});
            case kMap: return skip_map();
            default: throw Malformed{};
        }
    }

private:
    struct Nesting {
        explicit Nesting(int& depth) : depth(depth) {
            if (++depth > 32) throw Malformed{};
        }
        ~Nesting() { --depth; }
        int& depth;
    };

    void skip_map() {
        const Nesting nesting(depth_);
        uint64_t left = varint();
        for (const uint8_t types = left ? byte() : 0; left; --left) {
            skip(static_cast<Type>(types >> 4));
            skip(static_cast<Type>(types & 15));
        }
    }

    Bytes rest_;
    int depth_ = 0;
};

}  // namespace ingest::thrift
