#include "core/python.h"
#include "image/jpeg.h"

namespace ingest {
namespace {

using namespace image;
using Output = nb::ndarray<uint8_t, nb::c_contig, nb::device::cpu>;
using Range = std::array<double, 2>;

void make_recipe(Recipe* self, std::optional<std::array<uint32_t, 2>> size, size_t channels,
                 std::optional<std::array<Range, 2>> random_crop, std::optional<double> center_fraction, bool flip,
                 Filter filter, bool antialias, bool channels_first, LevelType type, const std::vector<double>& mean,
                 const std::vector<double>& deviation) {
    Recipe recipe{{}, channels, {}, center_fraction, flip, filter, antialias, channels_first, type};
    if (size) recipe.size = Sides{(*size)[0], (*size)[1]};
    if (random_crop) recipe.random_crop = RandomCrop{(*random_crop)[0], (*random_crop)[1]};
    if ((channels != 1 && channels != 3 && channels != 4) || mean.size() != channels || deviation.size() != channels ||
        (size ? !(*size)[0] || !(*size)[1] : random_crop || center_fraction))
        throw nb::value_error("no such recipe");
    std::copy(mean.begin(), mean.end(), recipe.mean.begin());
    std::copy(deviation.begin(), deviation.end(), recipe.deviation.begin());
    new (self) Recipe(recipe);
}

nb::object read_jpeg_sides(const Libjpeg& library, const Input<uint8_t>& data, const Input<int64_t>& offsets) {
    return to_array<int64_t>(without_gil([&] {
        Buffer found;
        for (const Bytes file : values_of(data, offsets)) {
            const Sides sides = jpeg_sides(library, file).value_or(Sides{0, 0});
            found.push<int64_t>(sides.height);
            found.push<int64_t>(sides.width);
        }
        return found;
    }));
}

uint8_t* place_in(const Output& out, uint64_t start, size_t size) {
    if (start > out.size() || size > out.size() - start) throw std::out_of_range("a picture must lie inside the output");
    return out.data() + start;
}

nb::list decode_jpegs(const Libjpeg& library, const Recipe& recipe, const Input<uint8_t>& data,
                      const Input<int64_t>& offsets, const Input<int64_t>& all_sides, uint64_t key,
                      const Input<int64_t>& positions, const Input<int64_t>& starts, const Output& out) {
    std::vector<std::pair<size_t, std::string>> errors;
    without_gil([&] {
        const std::vector<Bytes> files = values_of(data, offsets);
        if (all_sides.size() != 2 * files.size() || positions.size() != files.size() || starts.size() != files.size())
            throw std::invalid_argument("each file needs its sides, position and start");
        RowWriter writer(recipe);
        for (size_t row = 0; row < files.size(); ++row) {
            const Sides sides{uint16_t(all_sides.data()[2 * row]), uint16_t(all_sides.data()[2 * row + 1])};
            if (!sides.height || !sides.width) continue;
            uint8_t* const place = place_in(out, starts.data()[row], recipe.output_bytes(sides));
            const Draw drawn = draw(recipe, sides, key, positions.data()[row]);
            try {
                decode_jpeg(library, files[row], sides, recipe, drawn, writer, place);
            } catch (const JpegError& error) {
                errors.emplace_back(row, error.message);
            }
        }
    });
    nb::list faults;
    for (const auto& [row, message] : errors) faults.append(nb::make_tuple(row, message));
    return faults;
}

template <class Level>
void render_pixels(const Recipe& recipe, const nb::ndarray<const Level, nb::ndim<3>, nb::c_contig, nb::device::cpu>& pixels,
                   uint64_t key, uint64_t position, uint64_t start, const Output& out) {
    if (!pixels.size() || pixels.shape(2) != recipe.channels) throw nb::value_error("the pixels do not fit the recipe");
    const Sides sides{pixels.shape(0), pixels.shape(1)};
    uint8_t* const place = place_in(out, start, recipe.output_bytes(sides));
    without_gil([&] {
        const auto [box, mirrored] = draw(recipe, sides, key, position);
        const Level* corner = pixels.data() + (box.top * sides.width + box.left) * recipe.channels;
        const Region region{reinterpret_cast<const uint8_t*>(corner), sides.width * recipe.channels * sizeof(Level),
                            sizeof(Level) == 2, {box.top, box.sides.height, 1}, {box.left, box.sides.width, 1}};
        RowWriter writer(recipe);
        render(recipe, region, mirrored, writer, place);
    });
}

void bind(nb::module_& module) {
    using namespace nb::literals;
    nb::enum_<Filter>(module, "Filter")
        .value("NEAREST", Filter::nearest)
        .value("BILINEAR", Filter::bilinear)
        .value("BICUBIC", Filter::bicubic);
    nb::enum_<LevelType>(module, "LevelType")
        .value("UINT8", LevelType::uint8)
        .value("UINT16", LevelType::uint16)
        .value("FLOAT16", LevelType::float16)
        .value("FLOAT32", LevelType::float32)
        .value("FLOAT64", LevelType::float64);
    nb::class_<Recipe>(module, "Recipe")
        .def("__init__", make_recipe, "size"_a.none(), "channels"_a, "random_crop"_a.none(), "center_fraction"_a.none(),
             "flip"_a, "filter"_a, "antialias"_a, "channels_first"_a, "type"_a, "mean"_a, "deviation"_a);
    nb::class_<Libjpeg>(module, "Libjpeg").def(nb::init<const std::string&>());
    module.def("read_jpeg_sides", read_jpeg_sides);
    module.def("is_whole_jpeg", [](const Input<uint8_t>& file) { return is_whole_jpeg(bytes_of(file)); });
    module.def("decode_jpegs", decode_jpegs, "library"_a, "recipe"_a, "data"_a, "offsets"_a, "sides"_a, "key"_a,
               "positions"_a, "starts"_a, "out"_a.noconvert());
    module.def("render_pixels", render_pixels<uint8_t>, "recipe"_a, "pixels"_a.noconvert(), "key"_a, "position"_a,
               "start"_a, "out"_a.noconvert());
    module.def("render_pixels", render_pixels<uint16_t>, "recipe"_a, "pixels"_a.noconvert(), "key"_a, "position"_a,
               "start"_a, "out"_a.noconvert());
}

const Submodule submodule("image", bind);

}  // namespace
}  // namespace ingest
