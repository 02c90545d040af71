// What an Image feature does to each picture, and the random choices that it makes for a row.
#pragma once

#include <array>
#include <optional>

#include "core/bytes.h"

namespace ingest::image {

constexpr size_t kMaxChannels = 4;

struct Sides {
    size_t height, width;

    bool operator==(const Sides& other) const { return height == other.height && width == other.width; }
};

struct Box {
    size_t top, left;
    Sides sides;
};

struct RandomCrop {
    std::array<double, 2> scale, ratio;  // The ranges of the box's share of the area, and of its width over height.
};

enum class Filter { nearest, bilinear, bicubic };
enum class LevelType { uint8, uint16, float16, float32, float64 };

struct Recipe {
    std::optional<Sides> size;  // Without one, each picture keeps its own.
    size_t channels = 3;
    std::optional<RandomCrop> random_crop;
    std::optional<double> center_fraction;
    bool flip = false;
    Filter filter = Filter::bilinear;
    bool antialias = false;
    bool channels_first = false;
    LevelType type = LevelType::uint8;
    std::array<double, kMaxChannels> mean{0, 0, 0, 0}, deviation{1, 1, 1, 1};

    size_t output_bytes(Sides picture) const {
        constexpr size_t kLevelBytes[] = {1, 2, 2, 4, 8};
        const Sides sides = size.value_or(picture);
        return sides.height * sides.width * channels * kLevelBytes[static_cast<int>(type)];
    }
};

// The part of a picture that a row shows, and whether it is mirrored.
struct Draw {
    Box box;
    bool mirrored;
};

// It depends on nothing but its arguments, so an image and a mask of the same sides get the same draw.
Draw draw(const Recipe& recipe, Sides picture, uint64_t key, uint64_t position);

}  // namespace ingest::image
