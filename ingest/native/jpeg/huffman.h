// Huffman tables in which one look-up decodes up to two coefficients.
//
// Each look-up must wait for the one before it, so their number decides how long decoding takes.
#pragma once

#include <string>

#include "core/bytes.h"

namespace ingest::jpeg {

// What the next bits of a scan mean: one symbol, or two. A symbol is a code that gives a run of zeros and a size, and
// then that many bits of a value. For one symbol, the fields of the first and of the last are about the same one.
struct Symbols {
    uint8_t bits;        // How many bits they take. It is 0 where the code is too long for the table.
    uint8_t steps;       // How far they move through the block's coefficients.
    uint8_t first_bits, first_steps;
    int8_t first_value;
    uint8_t low_bits;    // How many of the last bits are not in the index. They must be added to `last_value`.
    int16_t last_value;
};

// Steps that end a block. Only the end code leads to a position of 128 or more, so those from 64 to 127 mean damage.
constexpr uint8_t kEndOfBlock = 128, kBadCode = 64;

class HuffmanTable {
public:
    // Blocks have one DC symbol, so its table is small, which leaves the processor's cache to the AC tables.
    static constexpr int kDcIndexBits = 8, kAcIndexBits = 11;

    // `codes` is as in `Component`. It says whether they are valid. Most files share their tables, and for the codes
    // that it already has, it does no work.
    bool build(Bytes codes, bool is_ac);

    // `window` has the scan's next bits, from its highest bit down.
    template <int kIndexBits>
    INLINE const Symbols& look_up(uint64_t window) const { return entries_[window >> (64 - kIndexBits)]; }

    // Decodes one symbol without the table.
    Symbols search(uint64_t window) const;

private:
    // The symbol whose code takes `code_bits`, of which and of whose value `window` has the first `known_bits`.
    Symbols symbol_of(uint8_t symbol, int code_bits, uint64_t window, int known_bits) const;
    void add_second_symbols();

    std::string codes_;
    bool is_ac_ = false;
    Symbols entries_[1 << kAcIndexBits];
};

}  // namespace ingest::jpeg
