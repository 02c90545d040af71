#include "core/python.h"
#include "image/jpegs.h"

namespace ingest {
namespace {

using namespace image;
using Output = nb::ndarray<uint8_t, nb::c_contig, nb::device::cpu>;
using GivenSides = std::array<uint32_t, 2>;
using Range = std::array<double, 2>;

void make_recipe(Recipe* self, std::optional<GivenSides> size, size_t channels,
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

nb::object read_jpeg_sides(const Input<uint8_t>& data, const Input<int64_t>& offsets) {
    return to_array<int64_t>(without_gil([&] {
        Buffer found;
        for (const Bytes file : values_of(data, offsets)) {
            const jpeg::Header header = jpeg::read_header(file).value_or(jpeg::Header{});
            found.push<int64_t>(header.height);
            found.push<int64_t>(header.width);
        }
        return found;
    }));
}

Sides checked(GivenSides sides) {
    if (!sides[0] || !sides[1]) throw nb::value_error("a picture needs pixels");
    return {sides[0], sides[1]};
}

uint8_t* place_in(const Output& out, uint64_t start, size_t size) {
    if (start > out.size() || size > out.size() - start)
        throw std::out_of_range("a picture must lie inside the output");
    return out.data() + start;
}

std::vector<size_t> decode_jpegs(const Recipe& recipe, const Input<uint8_t>& data, const Input<int64_t>& offsets,
                                 const Input<int64_t>& all_sides, uint64_t key, const Input<int64_t>& positions,
                                 const Input<int64_t>& starts, const Output& out) {
    return without_gil([&] {
        const std::vector<Bytes> files = values_of(data, offsets);
        if (all_sides.size() != 2 * files.size() || positions.size() != files.size() || starts.size() != files.size())
            throw std::invalid_argument("each file needs its sides, position and start");
        std::vector<size_t> declined;
        jpeg::Decoder decoder;
        RowWriter writer(recipe);
        for (size_t row = 0; row < files.size(); ++row) {
            if (!all_sides.data()[2 * row]) continue;
            const auto header = jpeg::read_header(files[row]);
            if (!header) throw std::invalid_argument("only a file with a regular header has sides");
            const Sides sides{header->height, header->width};
            uint8_t* const place = place_in(out, starts.data()[row], recipe.output_bytes(sides));
            if (!render_jpeg(decoder, *header, recipe, draw(recipe, sides, key, positions.data()[row]), writer, place))
                declined.push_back(row);
        }
        return declined;
    });
}

size_t jpeg_shrink(const Recipe& recipe, GivenSides sides, uint64_t key, uint64_t position) {
    return shrink_for(recipe, draw(recipe, checked(sides), key, position).box.sides);
}

template <class Level>
void render_pixels(const Recipe& recipe,
                   const nb::ndarray<const Level, nb::ndim<3>, nb::c_contig, nb::device::cpu>& pixels,
                   GivenSides given_sides, uint8_t shrink, uint64_t key, uint64_t position, uint64_t start,
                   const Output& out) {
    const Sides sides = checked(given_sides);
    if (!shrink || pixels.shape(0) != Extent{0, sides.height, shrink}.count() ||
        pixels.shape(1) != Extent{0, sides.width, shrink}.count() || pixels.shape(2) != recipe.channels)
        throw nb::value_error("the pixels do not fit the recipe");
    uint8_t* const place = place_in(out, start, recipe.output_bytes(sides));
    without_gil([&] {
        const auto [box, mirrored] = draw(recipe, sides, key, position);
        const Extent rows{box.top, box.sides.height, shrink}, columns{box.left, box.sides.width, shrink};
        const size_t row_size = pixels.shape(1) * recipe.channels;
        const Level* corner = pixels.data() + rows.first() * row_size + columns.first() * recipe.channels;
        const Region region{reinterpret_cast<const uint8_t*>(corner), row_size * sizeof(Level), sizeof(Level) == 2,
                            rows, columns};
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
    module.def("read_jpeg_sides", read_jpeg_sides);
    module.def("decode_jpegs", decode_jpegs, "recipe"_a, "data"_a, "offsets"_a, "sides"_a, "key"_a, "positions"_a,
               "starts"_a, "out"_a.noconvert());
    module.def("jpeg_shrink", jpeg_shrink);
    module.def("render_pixels", render_pixels<uint8_t>, "recipe"_a, "pixels"_a.noconvert(), "sides"_a, "shrink"_a,
               "key"_a, "position"_a, "start"_a, "out"_a.noconvert());
    module.def("render_pixels", render_pixels<uint16_t>, "recipe"_a, "pixels"_a.noconvert(), "sides"_a, "shrink"_a,
               "key"_a, "position"_a, "start"_a, "out"_a.noconvert());
}

const Submodule submodule("image", bind);

}  // namespace
}  // namespace ingest
