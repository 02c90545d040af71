// Fuzzes crops, resizing and the writing of rows. The input chooses a recipe and a picture.
#include "checks.h"
#include "image/jpegs.h"

using namespace ingest;
using namespace ingest::image;

namespace {

size_t side_from(Choices& choices) { return choices.below(16) ? 1 + choices.below(70) : 1 + 40 * choices.below(256); }

Recipe recipe_from(Choices& choices) {
    Recipe recipe;
    recipe.channels = "\1\3\4"[choices.below(3)];
    recipe.filter = static_cast<Filter>(choices.below(3));
    recipe.antialias = choices.below(2), recipe.channels_first = choices.below(2), recipe.flip = true;
    recipe.type = static_cast<LevelType>(choices.below(5));
    recipe.mean[0] = choices.below(3) * 0.4, recipe.deviation[0] = choices.below(2) ? 0.2 : 1e-300;
    if (choices.below(8)) recipe.size = Sides{side_from(choices), side_from(choices)};
    constexpr double kRatios[] = {1e-300, 0.01, 0.75, 1, 1.33, 100, 1e300};
    const double scale = choices.below(101) / 100.0, ratio = kRatios[choices.below(7)];
    const size_t crop = recipe.size ? choices.below(3) : 0;
    if (crop == 1) recipe.center_fraction = scale;
    if (crop == 2)
        recipe.random_crop = RandomCrop{{scale / 8, scale}, {ratio, std::max(ratio, kRatios[choices.below(7)])}};
    return recipe;
}

// Both buffers are exactly as large as they must be, so that any access past them is caught.
std::vector<uint8_t> rendered(const Recipe& recipe, const Region& region, Sides picture, bool mirrored) {
    std::vector<uint8_t> out(recipe.output_bytes(picture));
    RowWriter writer(recipe);
    render(recipe, region, mirrored, writer, out.data());
    return out;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    Choices choices{{data, data + size}};
    Recipe recipe = recipe_from(choices);
    const Sides picture{side_from(choices), side_from(choices)}, to = recipe.size.value_or(picture);
    if (std::max(picture.height, to.height) * std::max(picture.width, to.width) > 1 << 15) return 0;
    const Box box = draw(recipe, picture, choices.below(256), choices.below(256)).box;
    require(box.sides.height && box.top + box.sides.height <= picture.height);
    require(box.sides.width && box.left + box.sides.width <= picture.width);

    const size_t level_bytes = 1 + choices.below(2), shrink = level_bytes == 1 ? shrink_for(recipe, box.sides) : 1;
    const Extent rows{box.top, box.sides.height, shrink}, columns{box.left, box.sides.width, shrink};
    const size_t row_bytes = columns.count() * recipe.channels * level_bytes;
    std::vector<uint8_t> pixels(rows.count() * row_bytes);
    for (size_t i = 0; size && i < pixels.size(); ++i) pixels[i] = data[i % size];
    const Region region{pixels.data(), row_bytes, level_bytes == 2, rows, columns};

    // A flip only reverses each row of pixels.
    const auto plain = rendered(recipe, region, picture, false), flipped = rendered(recipe, region, picture, true);
    const size_t unit = plain.size() / (to.height * to.width * (recipe.channels_first ? recipe.channels : 1));
    for (size_t i = 0; i < plain.size() / unit; ++i)
        require(std::memcmp(&plain[i * unit], &flipped[(i + to.width - 1 - i % to.width * 2) * unit], unit) == 0);

    // The weights sum to 1, so a picture of one level keeps it.
    const uint8_t level = choices.below(256);
    std::fill(pixels.begin(), pixels.end(), level);
    recipe.type = LevelType::uint16;
    for (const uint8_t byte : rendered(recipe, region, picture, false)) require(byte == level);
    return 0;
}
