#include "protobuf/message.h"
#include "core/python.h"
#include "protobuf/tensor.h"
#include "protobuf/wire.h"

namespace ingest {
namespace {

nb::tuple parse_tensors(const Input<uint8_t>& data, const Input<int64_t>& offsets, int32_t dtype,
                        const std::vector<int64_t>& shape, uint64_t most_bytes, uint64_t most_in_all) {
    const tensor::Spec spec{dtype, shape, most_bytes, most_in_all};
    auto parsed = without_gil([&] { return tensor::parse(values_of(data, offsets), spec); });
    nb::list faults;
    for (const auto& fault : parsed.faults)
        faults.append(nb::make_tuple(fault.row, fault.problem, fault.dtype, fault.shape));
    return nb::make_tuple(to_array<uint8_t>(std::move(parsed.values)), to_array<int64_t>(std::move(parsed.offsets)),
                          to_array<int64_t>(std::move(parsed.shapes)), faults);
}

template <class Work>
auto on_valid_wire(Work work) {
    try {
        return without_gil(work);
    } catch (wire::Malformed) {
        throw nb::value_error("not valid protobuf");
    }
}

nb::list split_fields(const Input<uint8_t>& data, const Input<int64_t>& offsets, const std::vector<uint32_t>& numbers) {
    nb::list fields;
    for (auto& field : on_valid_wire([&] { return message::split(values_of(data, offsets), numbers); }))
        fields.append(nb::make_tuple(to_array<uint8_t>(std::move(field.bytes)),
                                     to_array<int64_t>(std::move(field.offsets)),
                                     to_array<int64_t>(std::move(field.firsts))));
    return fields;
}

void bind(nb::module_& module) {
    using tensor::Problem;
    nb::enum_<Problem>(module, "TensorProblem")
        .value("MALFORMED", Problem::malformed)
        .value("WRONG_DTYPE", Problem::wrong_dtype)
        .value("WRONG_SHAPE", Problem::wrong_shape)
        .value("WRONG_COUNT", Problem::wrong_count)
        .value("TOO_LARGE", Problem::too_large);
    module.def("parse_tensors", parse_tensors);
    module.def("split_fields", split_fields);
    module.def("read_varints", [](const Input<uint8_t>& run) {
        return to_array<uint64_t>(on_valid_wire([&] { return message::read_varints(bytes_of(run)); }));
    });
}

const Submodule submodule("protobuf", bind);

}  // namespace
}  // namespace ingest
