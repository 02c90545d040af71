#include <algorithm>

#include "core/python.h"
#include "packing/best_fit.h"
#include "packing/segments.h"

namespace ingest {
namespace {

nb::object best_fit(const Input<int64_t>& sizes, const Input<int64_t>& lengths) {
    if (sizes.ndim() != 2 || sizes.shape(1) != lengths.size()) throw nb::value_error("a length for each column");
    return to_array<int64_t>(without_gil([&] {
        const auto packs =
            packing::best_fit(sizes.data(), sizes.shape(0), {lengths.data(), lengths.data() + lengths.size()});
        Buffer result = Buffer::of_size(8 * packs.size());
        std::copy(packs.begin(), packs.end(), result.as<int64_t>());
        return result;
    }));
}

nb::object gather(const Input<uint8_t>& values, size_t width, const Input<int64_t>& starts, const Input<int64_t>& sizes) {
    if (starts.size() != sizes.size()) throw nb::value_error("a size for each start");
    return to_array<uint8_t>(
        without_gil([&] { return packing::gather(bytes_of(values), width, starts.data(), sizes.data(), sizes.size()); }));
}

nb::tuple number_tokens(const Input<int64_t>& packs, const Input<int64_t>& sizes, size_t length) {
    if (packs.size() != sizes.size()) throw nb::value_error("a size for each segment");
    auto made = without_gil([&] { return packing::number_tokens(packs.data(), sizes.data(), sizes.size(), length); });
    return nb::make_tuple(to_array<int32_t>(std::move(made.segment_ids)), to_array<int32_t>(std::move(made.positions)));
}

void bind(nb::module_& module) {
    module.def("best_fit", best_fit).def("gather", gather).def("number_tokens", number_tokens);
}

const Submodule submodule("packing", bind);

}  // namespace
}  // namespace ingest
