// Fuzzes the parsers of Parquet's metadata. The first byte of the input chooses one, and the rest is its data.

#include "parquet/metadata.h"
#include "parquet/thrift.h"
#include "checks.h"

using namespace ingest;

namespace {

void require_inside(Bytes part, Bytes whole) {
    require(part.empty() || (whole.begin <= part.begin && part.begin <= part.end && part.end <= whole.end));
}

void check_footer(Bytes data) {
    const parquet::Footer footer = parquet::read_footer(data);
    for (const Bytes part : {footer.schema, footer.arrow_schema, footer.writer}) require_inside(part, data);
    require(footer.chunks.empty() || footer.chunks.size() % footer.group_rows.size() == 0);
    for (const auto& element : parquet::read_schema(footer.schema)) {
        require_inside(element.encoded, footer.schema);
        require(element.children >= 0);
    }
}

// Pages follow one another, and a shorter read finds the same first pages.
void check_pages(Bytes data) {
    const parquet::Pages all = parquet::read_page_headers(data);
    int64_t at = 0;
    for (const auto& page : all.pages) {
        require(page.offset == at && page.header_size > 0 && page.size >= 0 && page.uncompressed_size >= 0);
        require(static_cast<size_t>(page.offset + page.header_size) <= data.size());
        at += page.header_size + page.size;
    }
    const parquet::Pages some = parquet::read_page_headers({data.begin, data.begin + data.size() / 2});
    require(some.pages.size() <= all.pages.size() && (!some.ends_in_damage || all.ends_in_damage));
    for (size_t i = 0; i < some.pages.size(); ++i) require(!std::memcmp(&some.pages[i], &all.pages[i], sizeof(parquet::Page)));
}

void check_levels(Bytes data) {
    if (data.size() < 3) return;
    const int64_t values = load<uint16_t>(data.begin);
    const parquet::RowStarts starts = parquet::count_row_starts({data.begin + 3, data.end}, values, data.begin[2] % 10);
    require(starts.count >= (values && starts.starts_with_one) && starts.count <= values - !starts.starts_with_one);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* input, size_t size) {
    if (!size) return 0;
    const Bytes data{input + 1, input + size};
    try {
        switch (input[0] % 4) {
            case 0: check_footer(data); break;
            case 1: check_pages(data); break;
            case 2: require(parquet::read_offset_index(data).size() <= data.size()); break;
            default: check_levels(data);
        }
    } catch (const thrift::Malformed&) {
    }
    return 0;
}
