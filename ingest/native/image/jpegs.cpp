#include "image/jpegs.h"

#include "core/buffer.h"

namespace ingest::image {

// Nothing is shrunk to less than the output. Below 8 pixels, a size would not tell simplejpeg which scale is meant.
size_t shrink_for(const Recipe& recipe, Sides box) {
    if (!recipe.size || recipe.filter == Filter::nearest) return 1;
    const size_t room = std::min(box.height / std::max<size_t>(recipe.size->height, 8),
                                 box.width / std::max<size_t>(recipe.size->width, 8));
    return room >= 8 ? 8 : room >= 4 ? 4 : room >= 2 ? 2 : 1;
}

bool render_jpeg(jpeg::Decoder& decoder, const jpeg::Header& header, const Recipe& recipe, const Draw& draw,
                 RowWriter& writer, uint8_t* out) {
    const Box& box = draw.box;
    const size_t shrink = shrink_for(recipe, box.sides);
    const Extent rows{box.top, box.sides.height, shrink}, columns{box.left, box.sides.width, shrink};
    const jpeg::Part part{shrink, rows.first(), columns.first(), rows.count(), columns.count()};
    const bool is_stored_as_decoded = recipe.size.value_or(box.sides) == box.sides && !draw.mirrored &&
                                      recipe.type == LevelType::uint8 && !recipe.channels_first;
    if (is_stored_as_decoded) return decoder.decode(header, part, recipe.channels, out);

    const size_t row_bytes = part.width * recipe.channels;
    const Buffer pixels = Buffer::of_size(part.height * row_bytes);
    if (!decoder.decode(header, part, recipe.channels, pixels.data())) return false;
    render(recipe, {pixels.data(), row_bytes, false, rows, columns}, draw.mirrored, writer, out);
    return true;
}

}  // namespace ingest::image
