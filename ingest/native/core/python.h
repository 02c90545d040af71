// What the bindings share. Only files whose names end in bindings.cpp know of Python.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <memory>

#include "core/buffer.h"

namespace nb = nanobind;

namespace ingest {

template <class T>
using Input = nb::ndarray<const T, nb::c_contig, nb::device::cpu>;

inline Bytes bytes_of(const Input<uint8_t>& array) { return {array.data(), array.data() + array.size()}; }

// The bytes for a framer, whose spans are 32 bits wide.
inline Bytes framable(const Input<uint8_t>& array) {
    if (array.size() > UINT32_MAX) throw nb::value_error("at most 4 GiB can be framed at once");
    return bytes_of(array);
}

inline nb::bytes to_bytes(std::string_view text) { return nb::bytes(text.data(), text.size()); }

// A writable NumPy array that owns `buffer`.
template <class T>
nb::object to_array(Buffer&& buffer) {
    buffer.reserve(1);
    auto* owned = new Buffer(std::move(buffer));
    nb::capsule owner(owned, [](void* pointer) noexcept { delete static_cast<Buffer*>(pointer); });
    return nb::cast(nb::ndarray<nb::numpy, T, nb::ndim<1>>(owned->data(), {owned->count<T>()}, owner));
}

template <class Work>
auto without_gil(Work work) {
    nb::gil_scoped_release release;
    return work();
}

// Encoded rows picked from several buffers, which it keeps alive. Each is followed by kPadding bytes.
struct Rows {
    std::vector<Input<uint8_t>> buffers;
    std::vector<Bytes> rows;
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
