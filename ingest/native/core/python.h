// What the bindings share. Only files whose names end in bindings.cpp know of Python.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <stdexcept>

#include "core/shared_buffer.h"
#include "files/unread_rows.h"

namespace nb = nanobind;

namespace ingest {

template <class T>
using Input = nb::ndarray<const T, nb::c_contig, nb::device::cpu>;

inline Bytes bytes_of(const Input<uint8_t>& array) { return {array.data(), array.data() + array.size()}; }

// The bytes of `array`, checked to be few enough for a framer, whose spans are 32 bits wide.
inline Bytes framable(const Input<uint8_t>& array) {
    if (array.size() > UINT32_MAX) throw nb::value_error("at most 4 GiB can be framed at once");
    return bytes_of(array);
}

inline nb::bytes to_bytes(std::string_view text) { return nb::bytes(text.data(), text.size()); }

// A Python object that keeps `buffer` alive.
inline nb::capsule keeper_of(SharedBuffer buffer) {
    return nb::capsule(new SharedBuffer(std::move(buffer)),
                       [](void* pointer) noexcept { delete static_cast<SharedBuffer*>(pointer); });
}

// A writable NumPy array that owns `buffer`.
template <class T>
nb::object to_array(Buffer&& buffer) {
    const SharedBuffer shared = share(std::move(buffer));
    return nb::cast(nb::ndarray<nb::numpy, T, nb::ndim<1>>(shared->data(), {shared->count<T>()}, keeper_of(shared)));
}

// One value of an Arrow column of bytes.
inline Bytes value_at(const Input<uint8_t>& data, const Input<int64_t>& offsets, size_t index) {
    const uint64_t start = offsets.data()[index], stop = offsets.data()[index + 1];
    if (start > stop || stop > data.size()) throw std::out_of_range("offsets must ascend inside the data");
    return {data.data() + start, data.data() + stop};
}

inline std::vector<Bytes> values_of(const Input<uint8_t>& data, const Input<int64_t>& offsets) {
    std::vector<Bytes> values;
    values.reserve(offsets.size());
    for (size_t i = 0; i + 1 < offsets.size(); ++i) values.push_back(value_at(data, offsets, i));
    return values;
}

template <class Work>
auto without_gil(Work work) {
    nb::gil_scoped_release release;
    return work();
}

// Whole records in a file, whose spans start at `base`.
struct FileRange {
    ListedFile file;
    uint64_t offset;
    uint32_t size, base;
};

// The (start, size) of some rows, and their bytes. It is converted from NumPy once, and used by many tasks.
struct Piece {
    Input<uint8_t> data;
    Input<uint32_t> spans;
    std::vector<FileRange> ranges = {};  // Where the rows were left in their files, these stand in for `data`.
    bool (*is_whole)(Bytes record) = nullptr;
};

// Encoded rows picked from several pieces, which it keeps alive. Each row is followed by kPadding readable bytes.
struct Rows {
    nb::tuple pieces;
    uint32_t prefix, suffix;
    std::vector<Bytes> rows = {};
    std::vector<UnreadRow> unread = {};  // Empty, unless the parser has asked to read rows from their files itself.
    Buffer read_bytes = {};              // Otherwise such rows are read to here.

    UnreadRows unread_rows() const { return {unread, prefix, suffix}; }
};

// Each folder of the kernel defines one static Submodule, which becomes `_ingest_kernel.<name>` on import.
struct Submodule {
    Submodule(const char* name, void (*bind)(nb::module_&)) : name(name), bind(bind), next(first) { first = this; }

    static inline const Submodule* first = nullptr;
    const char* name;
    void (*bind)(nb::module_&);
    const Submodule* next;
};

}  // namespace ingest
