#include "jpeg/huffman.h"

#include <algorithm>

namespace ingest::jpeg {
namespace {

constexpr int kLongestCode = 16;
constexpr int kLargestDcSize = 11, kLargestAcSize = 10;  // Pixels of 8 bits give no larger values.
constexpr uint8_t kSixteenZeros = 0xF0;
constexpr Symbols kBad{1, kBadCode, 1, kBadCode, 0, 0, 0};

}  // namespace

Symbols HuffmanTable::symbol_of(uint8_t symbol, int code_bits, uint64_t window, int known_bits) const {
    const int size = is_ac_ ? symbol & 15 : symbol;
    if (size > (is_ac_ ? kLargestAcSize : kLargestDcSize)) return kBad;
    const uint8_t steps = !is_ac_ ? 0 : size || symbol == kSixteenZeros ? (symbol >> 4) + 1 : kEndOfBlock;
    const uint8_t bits = code_bits + size, low_bits = std::max(bits - known_bits, 0);
    if (!size) return {bits, steps, bits, steps, 0, 0, 0};
    if (low_bits == size) return {};
    // A value whose first bit is 0 is negative, and counts up from the lowest value of its size.
    const int raw = static_cast<int>(window << code_bits >> (64 - size)) >> low_bits << low_bits;
    const int value = raw >> (size - 1) ? raw : raw + 1 - (1 << size);
    return {bits, steps, bits, steps, static_cast<int8_t>(value), low_bits, static_cast<int16_t>(value)};
}

// The codes of each length count up from twice the code after the last shorter one.
Symbols HuffmanTable::search(uint64_t window) const {
    const uint8_t *const counts = bytes_of(codes_).begin, *symbols = counts + kLongestCode;
    uint64_t first_code = 0;
    for (int length = 1; length <= kLongestCode; ++length) {
        const uint64_t index = (window >> (64 - length)) - first_code, count = counts[length - 1];
        if (index < count) return symbol_of(symbols[index], length, window, 64);
        symbols += count, first_code = (first_code + count) * 2;
    }
    return kBad;
}

bool HuffmanTable::build(Bytes codes, bool is_ac) {
    if (is_ac == is_ac_ && codes.view() == codes_) return true;
    codes_.clear(), is_ac_ = is_ac;
    const int index_bits = is_ac ? kAcIndexBits : kDcIndexBits;
    const uint8_t* symbol = codes.begin + kLongestCode;
    if (!is_ac && std::any_of(symbol, codes.end, [](uint8_t size) { return size > kLargestDcSize; })) return false;
    size_t code = 0, filled = 0;
    for (int length = 1; length <= kLongestCode; ++length, code *= 2) {
        for (size_t left = codes.begin[length - 1]; left; --left, ++symbol) {
            if (++code >> length) return false;  // The code of all ones is reserved.
            if (length > index_bits) continue;
            // Entries that differ only in the bits after the symbol are the same.
            const size_t alike = size_t{1} << std::max(index_bits - length - (*symbol & 15), 0);
            for (; filled < code << (index_bits - length); filled += alike)
                std::fill_n(entries_ + filled, alike,
                            symbol_of(*symbol, length, filled << (64 - index_bits), index_bits));
        }
    }
    std::fill(entries_ + filled, entries_ + (1 << index_bits), Symbols{});
    if (is_ac) add_second_symbols();
    codes_ = codes.view();
    return true;
}

void HuffmanTable::add_second_symbols() {
    constexpr size_t kSize = 1 << kAcIndexBits;
    const std::vector<Symbols> singles(entries_, entries_ + kSize);
    for (size_t index = 0; index < kSize; ++index) {
        const Symbols& first = singles[index];
        if (!first.bits || first.steps >= kBadCode || first.first_value != first.last_value) continue;
        const Symbols& second = singles[(index << first.bits) % kSize];
        if (!second.bits || second.steps == kBadCode || first.bits + second.bits - second.low_bits > kAcIndexBits)
            continue;
        Symbols& both = entries_[index];
        both.bits += second.bits, both.steps += second.steps;
        both.low_bits = second.low_bits, both.last_value = second.last_value;
    }
}

}  // namespace ingest::jpeg
