#include "packing/best_fit.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <stdexcept>
#include <utility>

namespace ingest::packing {
namespace {

constexpr int64_t kWhole = int64_t{1} << 32;

// One number for the sizes in all columns, in which each column counts by the share of its length that is filled.
int64_t weight_of(const int64_t* sizes, const std::vector<int64_t>& lengths) {
    int64_t weight = 0;
    for (size_t column = 0; column < lengths.size(); ++column) {
        if (lengths[column] < 1 || lengths[column] > kWhole || sizes[column] < 0 || sizes[column] > lengths[column]) {
            throw std::invalid_argument("each size must lie between 0 and its column's length");
        }
        weight += sizes[column] * (kWhole / lengths[column]);
    }
    return weight;
}

}  // namespace

std::vector<int64_t> best_fit(const int64_t* sizes, size_t rows, const std::vector<int64_t>& lengths) {
    const size_t columns = lengths.size();
    const int64_t empty_pack = weight_of(lengths.data(), lengths);
    std::vector<int64_t> weights(rows), first_rows, pack_of(rows), rooms;
    for (size_t row = 0; row < rows; ++row) weights[row] = weight_of(sizes + row * columns, lengths);
    std::vector<size_t> order(rows);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) { return weights[a] > weights[b]; });

    std::set<std::pair<int64_t, size_t>> by_room;  // The weight of each pack's room, and the pack's number.
    for (const size_t row : order) {
        const int64_t* size = sizes + row * columns;
        const auto has_room = [&](const std::pair<int64_t, size_t>& pack) {
            return std::equal(size, size + columns, rooms.begin() + pack.second * columns, std::less_equal<>());
        };
        auto found = std::find_if(by_room.lower_bound({weights[row], 0}), by_room.end(), has_room);
        if (found == by_room.end()) {
            found = by_room.emplace(empty_pack, first_rows.size()).first;
            first_rows.push_back(static_cast<int64_t>(row));
            rooms.insert(rooms.end(), lengths.begin(), lengths.end());
        }
        auto entry = by_room.extract(found);
        const size_t pack = entry.value().second;
        for (size_t column = 0; column < columns; ++column) rooms[pack * columns + column] -= size[column];
        pack_of[row] = first_rows[pack];
        entry.value().first -= weights[row];
        by_room.insert(std::move(entry));
    }
    return pack_of;
}

}  // namespace ingest::packing
