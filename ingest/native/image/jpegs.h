// Decodes the part of a JPEG file that a recipe needs, at the smallest scale that serves.
#pragma once

#include "image/render.h"
#include "jpeg/decoder.h"

namespace ingest::image {

// By how much a JPEG file is shrunk while it is decoded, if a box with these sides is wanted of it.
size_t shrink_for(const Recipe& recipe, Sides box);

// Writes `recipe.output_bytes` bytes to `out`, or gives false if the decoder declines the file.
bool render_jpeg(jpeg::Decoder& decoder, const jpeg::Header& header, const Recipe& recipe, const Draw& draw,
                 RowWriter& writer, uint8_t* out);

}  // namespace ingest::image
