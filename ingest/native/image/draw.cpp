// Users resume runs and repeat experiments, so nothing here may change what a key and a position draw.
#include <algorithm>
#include <cmath>

#include "image/recipe.h"

namespace ingest::image {
namespace {

// The SplitMix64 generator, seeded as `derive(key, position)` in plan/hashing.py.
class Random {
public:
    Random(uint64_t key, uint64_t position) : state_(key ^ position) { state_ = next(); }

    double between(double low, double high) {
        // The volatile keeps compilers from fusing the two operations, which rounds differently on some processors.
        const volatile double step = (high - low) * static_cast<double>(next() >> 11) * 0x1p-53;
        return low + step;
    }

    size_t up_to(size_t most) { return std::min(static_cast<size_t>(between(0, most + 1.0)), most); }

private:
    uint64_t next() {
        uint64_t value = state_ += 0x9E3779B97F4A7C15;
        value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9;
        value = (value ^ value >> 27) * 0x94D049BB133111EB;
        return value ^ value >> 31;
    }

    uint64_t state_;
};

size_t side_within(double side, size_t most) { return std::clamp<double>(std::nearbyint(side), 1, most); }

// It tries ten boxes of a random area and shape. If none fits, it takes the largest middle box of an allowed shape.
Box random_box(const RandomCrop& crop, Sides picture, Random& random) {
    const double full_height = picture.height, full_width = picture.width;
    for (int attempt = 0; attempt < 10; ++attempt) {
        const double area = full_height * full_width * random.between(crop.scale[0], crop.scale[1]);
        const double ratio = std::exp(random.between(std::log(crop.ratio[0]), std::log(crop.ratio[1])));
        const double height = std::nearbyint(std::sqrt(area / ratio)), width = std::nearbyint(std::sqrt(area * ratio));
        if (!(height >= 1 && height <= full_height && width >= 1 && width <= full_width)) continue;
        const Sides sides{static_cast<size_t>(height), static_cast<size_t>(width)};
        const size_t top = random.up_to(picture.height - sides.height);
        return {top, random.up_to(picture.width - sides.width), sides};
    }
    const Sides sides{side_within(full_width / crop.ratio[0], picture.height),
                      side_within(full_height * crop.ratio[1], picture.width)};
    return {(picture.height - sides.height) / 2, (picture.width - sides.width) / 2, sides};
}

Box center_box(double fraction, Sides picture) {
    const size_t shorter = std::min(picture.height, picture.width), side = side_within(shorter * fraction, shorter);
    // Half a pixel is rounded to even, as torchvision's center_crop does it.
    auto margin = [&](size_t whole) { return static_cast<size_t>(std::nearbyint((whole - side) / 2.0)); };
    return {margin(picture.height), margin(picture.width), {side, side}};
}

}  // namespace

Draw draw(const Recipe& recipe, Sides picture, uint64_t key, uint64_t position) {
    Random random(key, position);
    // The flip is always drawn, and drawn first, so that it and the box do not depend on each other.
    const bool mirrored = random.between(0, 1) < 0.5 && recipe.flip;
    if (recipe.random_crop) return {random_box(*recipe.random_crop, picture, random), mirrored};
    if (recipe.center_fraction) return {center_box(*recipe.center_fraction, picture), mirrored};
    return {{0, 0, picture}, mirrored};
}

}  // namespace ingest::image
