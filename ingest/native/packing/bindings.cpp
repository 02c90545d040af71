#include <algorithm>

#include "core/python.h"
#include "packing/best_fit.h"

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

void bind(nb::module_& module) { module.def("best_fit", best_fit); }

const Submodule submodule("packing", bind);

}  // namespace
}  // namespace ingest
