// Best-fit-decreasing bin packing, in one or more columns at once. docs/internals/order.md gives the rule.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace ingest::packing {

// `sizes` has `lengths.size()` numbers for each of `rows` rows. Gives for each row the row that began its pack.
// Throws std::invalid_argument if a row does not fit an empty pack.
std::vector<int64_t> best_fit(const int64_t* sizes, size_t rows, const std::vector<int64_t>& lengths);

}  // namespace ingest::packing
