// Packs rows of any sizes, and checks that the packs hold each token once.
#include <cstdlib>
#include <map>
#include <stdexcept>
#include <vector>

#include "packing/best_fit.h"
#include "packing/segments.h"

using namespace ingest;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    if (size < 3) return 0;
    const std::vector<int64_t> lengths(data + 1, data + 2 + data[0] % 2);
    const std::vector<int64_t> numbers(reinterpret_cast<const int8_t*>(data) + 3, reinterpret_cast<const int8_t*>(data) + size);
    const size_t columns = lengths.size(), rows = numbers.size() / columns, half = numbers.size() / 2;
    try {
        packing::gather({data, data + size}, data[0] % 9, numbers.data(), numbers.data() + half, half);
        packing::number_tokens(numbers.data(), numbers.data() + half, half, lengths[0]);
    } catch (const std::out_of_range&) {
    }
    std::vector<int64_t> pack_of;
    try {
        pack_of = packing::best_fit(numbers.data(), rows, lengths);
    } catch (const std::invalid_argument&) {
        return 0;
    }
    for (size_t column = 0; column < columns; ++column) {
        std::multimap<int64_t, int64_t> by_pack;
        for (size_t row = 0; row < rows; ++row) by_pack.emplace(pack_of[row], numbers[row * columns + column]);
        std::vector<int64_t> packs, sizes;
        int64_t tokens = 0, previous = -1;
        for (const auto [pack, own] : by_pack) {
            packs.push_back((packs.empty() ? 0 : packs.back()) + (pack != previous));
            sizes.push_back(own), tokens += own, previous = pack;
        }
        // This throws, and so ends the fuzzer, if a pack is too full.
        auto numbering = packing::number_tokens(packs.data(), sizes.data(), rows, lengths[column]);
        const int32_t* ids = numbering.segment_ids.as<int32_t>();
        for (size_t i = 0; i < numbering.segment_ids.count<int32_t>(); ++i) tokens -= ids[i] > 0;
        if (tokens) std::abort();
    }
    return 0;
}
