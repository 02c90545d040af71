#include "arrow/array.h"
#include "arrow/dense.h"
#include "core/python.h"

namespace ingest {
namespace {

using namespace arrow;

nb::object to_numpy(Dense column) {
    using Code = nb::dlpack::dtype_code;
    constexpr Code kCodes[] = {Code::Int, Code::UInt, Code::Float, Code::Bool};
    const nb::dlpack::dtype dtype{static_cast<uint8_t>(kCodes[static_cast<int>(column.kind)]),
                                  static_cast<uint8_t>(8 * column.width), 1};
    return nb::cast(nb::ndarray<nb::numpy>(column.data, column.shape.size(), column.shape.data(),
                                           keeper_of(std::move(column.owner)), nullptr, dtype));
}

template <class Struct>
const Struct& unwrap(const nb::capsule& capsule, const char* name) {
    const auto* found = static_cast<const Struct*>(PyCapsule_GetPointer(capsule.ptr(), name));
    if (!found) throw nb::python_error();
    if (!found->release) throw nb::value_error("the capsule has already been consumed");
    return *found;
}

nb::tuple dense_columns(const nb::capsule& schema_capsule, const nb::capsule& batch_capsule) {
    const auto& schema = unwrap<CSchema>(schema_capsule, "arrow_schema");
    const auto& batch = unwrap<CArray>(batch_capsule, "arrow_array");
    if (schema.child_count != batch.child_count || batch.offset) throw nb::value_error("not a record batch");
    std::vector<std::optional<Dense>> found(batch.child_count);
    without_gil([&] {
        for (size_t i = 0; i < found.size(); ++i) {
            CArray column = *batch.children[i];
            column.length = std::min(column.length, batch.length);
            found[i] = dense_column(*schema.children[i], column);
        }
    });
    nb::list arrays, others;
    for (size_t i = 0; i < found.size(); ++i) {
        arrays.append(found[i] ? to_numpy(std::move(*found[i])) : nb::none());
        if (!found[i]) others.append(i);
    }
    return nb::make_tuple(arrays, others);
}

nb::object writable_view(uintptr_t address, size_t size) {
    auto* const begin = reinterpret_cast<uint8_t*>(address);
    SharedBuffer owner = find_shared({begin, begin + size});
    return owner ? to_numpy({NumberKind::natural, 1, {size}, begin, std::move(owner)}) : nb::none();
}

void bind(nb::module_& module) {
    nb::class_<ExportedColumns>(module, "ExportedColumns").def("addresses", &ExportedColumns::addresses);
    module.def("dense_columns", dense_columns);
    module.def("writable_view", writable_view);
}

const Submodule submodule("arrow", bind);

}  // namespace
}  // namespace ingest
