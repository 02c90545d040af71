// Reads the coefficients of a scan's blocks, and passes over those that are not wanted.
#pragma once

#include <array>

#include "core/buffer.h"
#include "jpeg/header.h"
#include "jpeg/huffman.h"
#include "jpeg/idct.h"

namespace ingest::jpeg {

// Thrown at anything in a scan that a sound encoder does not write.
struct Irregular {};

struct ComponentTables {
    const HuffmanTable *dc, *ac;
};

// For each position in zigzag order, its index in a `BlockPair`. Positions past the block lead to the spare row.
inline constexpr auto kPlaces = [] {
    std::array<uint8_t, 256> places{};
    size_t position = 0;
    for (int diagonal = 0; diagonal < 15; ++diagonal)
        for (int step = 0; step <= diagonal; ++step) {
            const int row = diagonal % 2 ? step : diagonal - step, column = diagonal - row;
            if (row < 8 && column < 8) places[position++] = row * BlockPair::kRow + column;
        }
    while (position < places.size()) places[position++] = 8 * BlockPair::kRow;
    return places;
}();

class Scan {
public:
    // The scan has `mcu_count` MCUs. `tables` has an item for each of the header's components.
    Scan(const Header& header, const ComponentTables* tables, size_t mcu_count);

    // Reads the next MCU. `place_of(component, row, column)` says where each of its blocks goes.
    template <class PlaceOf>
    INLINE void read_mcu(PlaceOf place_of) {
        size_t at = at_;
        for (size_t index = 0; index < header_.component_count; ++index) {
            const Component& component = header_.components[index];
            for (size_t row = 0; row < component.down; ++row)
                for (size_t column = 0; column < component.across; ++column)
                    at = read_block(at, tables_[index], predictions_[index], place_of(index, row, column));
        }
        at_ = at;
        const size_t end = segment_ends_[segment_];
        if (at > 8 * end) throw Irregular{};
        if (++mcu_ < segment_stop_) return;
        if (at + 8 <= 8 * end) throw Irregular{};  // Whole bytes are left over.
        start_segment(segment_ + 1);
    }

    // Only restart markers say where an MCU starts, so after the nearest one, all codes must be decoded.
    INLINE void skip_to(size_t mcu) {
        if (mcu >= segment_stop_ && mcu < mcu_count_) start_segment(mcu / interval_);
        while (mcu_ < mcu) read_mcu([](size_t, size_t, size_t) { return nullptr; });
    }

private:
    void start_segment(size_t segment) {
        segment_ = segment, mcu_ = segment * interval_, segment_stop_ = std::min(mcu_ + interval_, mcu_count_);
        at_ = segment ? 8 * segment_ends_[segment - 1] : 0;
        predictions_ = {};
    }

    // At least 57 bits from the bit `at`.
    static INLINE uint64_t window_at(const uint8_t* data, size_t at) {
        return __builtin_bswap64(load<uint64_t>(data + at / 8)) << at % 8;
    }

    static INLINE int last_value(const Symbols& symbols, uint64_t window) {
        return symbols.last_value + (window >> (-symbols.bits & 63) & ((1u << symbols.low_bits) - 1));
    }

    // Gives the bit after the block. `Place` is int16_t*, or std::nullptr_t to keep nothing.
    template <class Place>
    INLINE size_t read_block(size_t at, const ComponentTables& tables, uint16_t& prediction, Place block) const {
        constexpr bool kKeeps = !std::is_null_pointer_v<Place>;
        const uint8_t* const data = data_.data();
        uint64_t window = window_at(data, at);
        Symbols searched;
        const Symbols* symbols = &tables.dc->look_up<HuffmanTable::kDcIndexBits>(window);
        if (__builtin_expect(!symbols->bits, false)) {
            searched = tables.dc->search(window);
            symbols = &searched;
        }
        if (symbols->steps == kBadCode) throw Irregular{};
        prediction += last_value(*symbols, window);
        if constexpr (kKeeps) block[0] = prediction;

        const HuffmanTable& table = *tables.ac;
        size_t position = 0, first_position, bits = symbols->bits;
        do {
            // The look-up uses what is left of the last window, so that it need not wait for the new one to load.
            symbols = &table.look_up<HuffmanTable::kAcIndexBits>(window << bits);
            at += bits;
            window = window_at(data, at);
            bits = symbols->bits;
            if (__builtin_expect(!bits, false)) {
                searched = table.search(window);
                symbols = &searched, bits = searched.bits;
            }
            first_position = position + symbols->first_steps;
            position += symbols->steps;
            if constexpr (kKeeps) {
                const int value = last_value(*symbols, window);
                block[kPlaces[first_position]] = symbols->first_value;
                block[kPlaces[position]] = value;
            }
        } while (position < 63);

        // A block that ends with its last coefficient has no end code, so a symbol after that is not its own.
        const bool ends_with_first = first_position >= 63;
        const size_t last_position = ends_with_first ? first_position : position;
        if (last_position > 63 && last_position < kEndOfBlock) throw Irregular{};
        return at + (ends_with_first ? symbols->first_bits : bits);
    }

    const Header& header_;
    const ComponentTables* tables_;
    const size_t mcu_count_, interval_;
    Buffer data_;                       // The scan without its markers, and without the zero after each byte 0xFF.
    std::vector<size_t> segment_ends_;  // A segment is what lies between restart markers.
    size_t segment_ = 0, segment_stop_ = 0, mcu_ = 0;
    size_t at_ = 0;  // The next bit of `data_`.
    std::array<uint16_t, kMaxComponents> predictions_{};  // Each DC value is stored as a difference from the last.
};

}  // namespace ingest::jpeg
