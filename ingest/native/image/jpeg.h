// Decodes the part of a JPEG file that a recipe needs, at the smallest scale that serves.
#pragma once

#include "image/libjpeg.h"
#include "image/render.h"

namespace ingest::image {

// Gives nothing for a file that is left to Pillow: another encoding, an odd or damaged header, or a rare subsampling.
std::optional<Sides> jpeg_sides(const Libjpeg& library, Bytes file);

// Whether the file's last scan is followed by the marker that ends an image.
bool is_whole_jpeg(Bytes file);

// `sides` is what `jpeg_sides` gave. It writes `recipe.output_bytes(sides)` bytes to `out`, or throws JpegError.
void decode_jpeg(const Libjpeg& library, Bytes file, Sides sides, const Recipe& recipe, const Draw& draw,
                 RowWriter& writer, uint8_t* out);

}  // namespace ingest::image
