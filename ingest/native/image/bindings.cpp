#include "core/python.h"
#include "image/resize.h"

namespace ingest {
namespace {

template <class Level>
using Picture = nb::ndarray<Level, nb::ndim<3>, nb::c_contig, nb::device::cpu>;

void resize_picture(const Picture<const uint8_t>& from, uint32_t height, uint32_t width, uint32_t shrink,
                    const Picture<uint8_t>& to) {
    const size_t channels = to.shape(2);
    if (!shrink || !from.size() || !to.size() || channels > 4 || from.shape(2) != channels ||
        from.shape(0) != shrunk(height, shrink) || from.shape(1) != shrunk(width, shrink))
        throw nb::value_error("the pictures' shapes do not fit");
    without_gil([&] { resize(from.data(), {height, width}, shrink, to.data(), {to.shape(0), to.shape(1)}, channels); });
}

void bind(nb::module_& module) {
    module.def("resize_picture", resize_picture, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().noconvert());
}

const Submodule submodule("image", bind);

}  // namespace
}  // namespace ingest
