#include "core/half.h"
#include "image/render.h"

namespace ingest::image {
namespace {

// Calls `use` with a function from a channel and a level out of `full` to the recipe's type.
template <class Use>
void with_conversion(const Recipe& recipe, uint32_t full, Use use) {
    auto normalised = [&recipe, full](size_t channel, uint32_t level) {
        return (double(level) / full - recipe.mean[channel]) / recipe.deviation[channel];
    };
    const uint32_t widening = 65535 / full;
    switch (recipe.type) {
        case LevelType::uint8: return use([=](size_t, uint32_t level) { return uint8_t(level * widening >> 8); });
        case LevelType::uint16: return use([=](size_t, uint32_t level) { return uint16_t(level * widening); });
        case LevelType::float16: return use([=](size_t c, uint32_t level) { return to_half(normalised(c, level)); });
        case LevelType::float32: return use([=](size_t c, uint32_t level) { return float(normalised(c, level)); });
        case LevelType::float64: return use(normalised);
    }
}

template <size_t kChannels, class To, class Level, class Convert>
void convert_row(const Level* __restrict levels, size_t width, To* __restrict out, size_t plane, Convert convert) {
    if (plane)
        for (size_t x = 0; x < width; ++x)
            for (size_t c = 0; c < kChannels; ++c) out[c * plane + x] = convert(c, levels[x * kChannels + c]);
    else
        for (size_t i = 0; i < width * kChannels; i += kChannels)
            for (size_t c = 0; c < kChannels; ++c) out[i + c] = convert(c, levels[i + c]);
}

}  // namespace

RowWriter::RowWriter(const Recipe& recipe) : recipe_(recipe) {
    if (recipe.type == LevelType::uint8) return;
    with_conversion(recipe, 255, [&](auto convert) {
        table_.resize(recipe.channels * 256 * sizeof convert(0, 0));
        for (size_t i = 0; i < recipe.channels * 256; ++i) {
            const auto value = convert(i / 256, i % 256);
            std::memcpy(&table_[i * sizeof value], &value, sizeof value);
        }
    });
}

template <class To, class Level, class Convert>
void RowWriter::scatter(size_t y, const Level* levels, Convert convert) const {
    const size_t width = sides_.width, plane = recipe_.channels_first ? sides_.height * width : 0;
    To* const out = reinterpret_cast<To*>(out_) + y * width * (plane ? 1 : recipe_.channels);
    if (recipe_.channels == 1) convert_row<1>(levels, width, out, 0, convert);
    else if (recipe_.channels == 3) convert_row<3>(levels, width, out, plane, convert);
    else convert_row<4>(levels, width, out, plane, convert);
}

template <class To>
void RowWriter::look_up(size_t y, const uint8_t* levels) const {
    scatter<To>(y, levels, [table = table_.data()](size_t channel, size_t level) {
        return load<To>(table + (channel * 256 + level) * sizeof(To));
    });
}

void RowWriter::write(size_t y, const uint8_t* levels) const {
    const size_t size = sides_.width * recipe_.channels;
    if (recipe_.type == LevelType::float64) look_up<double>(y, levels);
    else if (recipe_.type == LevelType::float32) look_up<float>(y, levels);
    else if (recipe_.type != LevelType::uint8) look_up<uint16_t>(y, levels);
    else if (recipe_.channels_first) scatter<uint8_t>(y, levels, [](size_t, uint8_t level) { return level; });
    else std::memcpy(out_ + y * size, levels, size);
}

void RowWriter::write(size_t y, const uint16_t* levels) const {
    with_conversion(recipe_, 65535, [&](auto convert) { scatter<decltype(convert(0, 0))>(y, levels, convert); });
}

}  // namespace ingest::image
