// Decodes lists of small numbers, such as tokens, with vector instructions.
#pragma once

#include "core/bytes.h"

namespace ingest::wire {

// Decodes the start of a packed run into `out`, four varints at a time for as long as they have at most three bytes
// each, and moves `run` past them. Gives the end of what it wrote. On a processor without AVX2 it decodes nothing.
// `run` must be followed by kPadding readable bytes.
int64_t* read_short_varints(Bytes& run, int64_t* out);

}  // namespace ingest::wire
