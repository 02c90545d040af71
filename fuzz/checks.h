// What the fuzzers share.
#pragma once

#include <cstdlib>

#include "arrow/array.h"

namespace ingest {

inline void require(bool holds) {
    if (!holds) std::abort();
}

// Takes the choices of a test from the start of the fuzzer's input. They are 0 once it is used up.
struct Choices {
    Bytes rest;

    size_t below(size_t count) { return rest.empty() ? 0 : *rest.begin++ % count; }
};

// Checks `count` ranges, and gives the size of what they point into.
template <class Offset>
size_t last_offset(const Buffer& offsets, size_t count) {
    const Offset* first = offsets.as<Offset>();
    require(offsets.count<Offset>() == count + 1 && first[0] == 0 && std::is_sorted(first, first + count + 1));
    return first[count];
}

inline void check_validity(const arrow::Array& array) {
    if (array.buffers.empty() || !array.buffers[0].data()) return;
    require(array.buffers[0].size() == (array.length + 7) / 8);
    size_t nulls = 0;
    for (size_t i = 0; i < array.length; ++i) nulls += !(array.buffers[0].data()[i / 8] >> i % 8 & 1);
    require(nulls == array.null_count);
}

// Checks that Arrow can read the array. `width` is the bytes of a number or of a string's offset, and 0 for bools.
inline void check_array(const arrow::Array& array, size_t width) {
    check_validity(array);
    if (!array.children.empty()) {
        const arrow::Array& items = array.children[0];
        if (array.buffers.size() == 2) require(last_offset<int32_t>(array.buffers[1], array.length) == items.length);
        else require(array.length ? items.length % array.length == 0 : items.length == 0);
        check_array(items, width);
    } else if (array.buffers.size() == 3) {
        const auto last = width == 8 ? last_offset<int64_t> : last_offset<int32_t>;
        require(last(array.buffers[1], array.length) == array.buffers[2].size());
    } else if (array.buffers.size() == 2) {
        require(array.buffers[1].size() == (width ? array.length * width : (array.length + 7) / 8));
    }
}

// Exports the array and releases it again, in which the sanitizers find what is leaked or freed twice.
inline void check_column(arrow::Array array, size_t rows, size_t width) {
    require(array.length == rows);
    check_array(array, width);
    std::vector<arrow::Array> columns;
    columns.push_back(std::move(array));
    const arrow::ExportedColumns exported(std::move(columns));
    require(reinterpret_cast<const arrow::CArray*>(exported.addresses()[0])->length == static_cast<int64_t>(rows));
}

}  // namespace ingest
