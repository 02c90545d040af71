// The numbers of the fields are those of parquet.thrift.
#include "parquet/metadata.h"

#include <algorithm>

#include "parquet/thrift.h"

namespace ingest::parquet {
namespace {

using thrift::Malformed;
using thrift::Reader;
using thrift::Type;

constexpr int64_t kDataPage = 0, kDataPageV2 = 3, kPlainDictionary = 2, kRleDictionary = 8;

int64_t count_of(Reader& in, Type type) {
    const int64_t value = in.integer(type);
    if (value < 0 || value > INT32_MAX) throw Malformed{};
    return value;
}

void read_statistics(Reader& in, Type type, Chunk& chunk) {
    int64_t least = -1, greatest = -1;
    in.fields(type, [&](int64_t id, Type type) {
        if (id == 3) chunk.nulls = in.integer(type);
        if (id == 5) greatest = static_cast<int64_t>(in.binary(type).size());
        if (id == 6) least = static_cast<int64_t>(in.binary(type).size());
    });
    chunk.bound_size = std::min(least, greatest);
}

void read_page_counts(Reader& in, Type type, Chunk& chunk) {
    chunk.data_pages = 0;
    in.items(type, [&](Type type) {
        int64_t page_type = -1, count = 0;
        in.fields(type, [&](int64_t id, Type type) {
            if (id == 1) page_type = in.integer(type);
            if (id == 3) count = count_of(in, type);
        });
        if (page_type == kDataPage || page_type == kDataPageV2) chunk.data_pages += count;
    });
}

void read_column_metadata(Reader& in, Type type, Chunk& chunk) {
    in.fields(type, [&](int64_t id, Type type) {
        if (id == 2)
            in.items(type, [&](Type type) {
                const int64_t encoding = in.integer(type);
                chunk.uses_dictionary |= encoding == kPlainDictionary || encoding == kRleDictionary;
            });
        if (id == 4) chunk.codec = in.integer(type);
        if (id == 5) chunk.values = in.integer(type);
        if (id == 6) chunk.uncompressed_size = in.integer(type);
        if (id == 7) chunk.size = in.integer(type);
        if (id == 9) chunk.data_offset = in.integer(type);
        if (id == 11) chunk.dictionary_offset = in.integer(type);
        if (id == 12) read_statistics(in, type, chunk);
        if (id == 13) read_page_counts(in, type, chunk);
        if (id == 16)
            in.fields(type, [&](int64_t id, Type type) {
                if (id == 1) chunk.text_size = in.integer(type);
            });
    });
}

Chunk read_chunk(Reader& in, Type type) {
    bool is_checked = true;
    Chunk chunk;
    in.fields(type, [&](int64_t id, Type type) {
        if (id == 1) chunk.is_elsewhere = !in.binary(type).empty();
        if (id == 3) read_column_metadata(in, type, chunk);
        if (id == 4) chunk.index_offset = in.integer(type);
        if (id == 5) chunk.index_size = in.integer(type);
        if (id == 8 || id == 9) is_checked = false;  // An encrypted chunk may hide its metadata.
    });
    // This also keeps a list of empty structs from taking a hundred times its size in memory.
    if (is_checked && std::min({chunk.codec, chunk.values, chunk.size, chunk.data_offset}) < 0) throw Malformed{};
    return chunk;
}

void read_row_group(Reader& in, Type type, Footer& footer) {
    const size_t before = footer.chunks.size(), groups = footer.group_rows.size();
    int64_t rows = -1;
    in.fields(type, [&](int64_t id, Type type) {
        if (id == 1) in.items(type, [&](Type type) { footer.chunks.push_back(read_chunk(in, type)); });
        if (id == 3) rows = in.integer(type);
    });
    if (rows < 0 || (groups && footer.chunks.size() - before != before / groups)) throw Malformed{};
    footer.group_rows.push_back(rows);
}

void read_key_and_value(Reader& in, Type type, Footer& footer) {
    Bytes key, value;
    in.fields(type, [&](int64_t id, Type type) {
        if (id == 1) key = in.binary(type);
        if (id == 2) value = in.binary(type);
    });
    if (key.view() == "ARROW:schema") footer.arrow_schema = value;
}

Page read_page_header(Reader& in) {
    Page page;
    in.fields(thrift::kStruct, [&](int64_t id, Type type) {
        if (id == 1) page.type = in.integer(type);
        if (id == 2) page.uncompressed_size = count_of(in, type);
        if (id == 3) page.size = count_of(in, type);
        if (id == 4) page.checksum = in.integer(type) & 0xFFFFFFFF;
        if (id == 5)
            in.fields(type, [&](int64_t id, Type type) {
                if (id == 1) page.values = count_of(in, type);
                if (id == 2) page.encoding = in.integer(type);
                if (id == 4) page.repetition_encoding = in.integer(type);
            });
        if (id == 8)
            in.fields(type, [&](int64_t id, Type type) {
                if (id == 1) page.values = count_of(in, type);
                if (id == 3) page.rows = count_of(in, type);
                if (id == 4) page.encoding = in.integer(type);
            });
    });
    const bool holds_data = page.type == kDataPage || page.type == kDataPageV2;
    if (std::min({page.type, page.size, page.uncompressed_size}) < 0 || holds_data != (page.values >= 0))
        throw Malformed{};
    return page;
}

}  // namespace

Footer read_footer(Bytes data) {
    Footer footer;
    Reader in(data);
    in.fields(thrift::kStruct, [&](int64_t id, Type type) {
        if (id == 2) {
            const uint8_t* start = in.position();
            in.items(type, [&](Type type) { in.skip(type); });
            footer.schema = {start, in.position()};
        }
        if (id == 3) footer.rows = in.integer(type);
        if (id == 4) in.items(type, [&](Type type) { read_row_group(in, type, footer); });
        if (id == 5) in.items(type, [&](Type type) { read_key_and_value(in, type, footer); });
        if (id == 6) footer.writer = in.binary(type);
        if (id == 8) footer.is_encrypted = true;
    });
    if (footer.schema.empty() || footer.rows < 0) throw Malformed{};
    return footer;
}

std::vector<SchemaElement> read_schema(Bytes data) {
    std::vector<SchemaElement> elements;
    Reader in(data);
    in.items(thrift::kList, [&](Type type) {
        SchemaElement element;
        const uint8_t* start = in.position();
        in.fields(type, [&](int64_t id, Type type) {
            if (id == 1) element.type = in.integer(type);
            if (id == 2) element.type_length = in.integer(type);
            if (id == 3) element.repetition = in.integer(type);
            if (id == 4) element.name = in.binary(type);
            if (id == 5) element.children = count_of(in, type);
        });
        if (!element.name.begin) throw Malformed{};
        element.encoded = {start, in.position()};
        elements.push_back(element);
    });
    return elements;
}

std::vector<PageLocation> read_offset_index(Bytes data) {
    std::vector<PageLocation> locations;
    Reader in(data);
    in.fields(thrift::kStruct, [&](int64_t id, Type type) {
        if (id != 1) return;
        in.items(type, [&](Type type) {
            PageLocation location;
            in.fields(type, [&](int64_t id, Type type) {
                if (id == 1) location.offset = in.integer(type);
                if (id == 2) location.size = count_of(in, type);
                if (id == 3) location.first_row = in.integer(type);
            });
            if (std::min({location.offset, location.size, location.first_row}) < 0) throw Malformed{};
            locations.push_back(location);
        });
    });
    return locations;
}

Pages read_page_headers(Bytes data) {
    Pages found;
    try {
        for (size_t at = 0; at < data.size();) {
            Reader in({data.begin + at, data.end});
            Page page = read_page_header(in);
            page.offset = static_cast<int64_t>(at);
            page.header_size = in.position() - (data.begin + at);
            at += static_cast<size_t>(page.header_size + page.size);
            found.pages.push_back(page);
        }
    } catch (const thrift::Truncated&) {
    } catch (const Malformed&) {
        found.ends_in_damage = true;
    }
    return found;
}

// The body starts with the repetition levels: their length, and then runs that are repeated or packed eight at a time.
// A level of 0 starts a row.
RowStarts count_row_starts(Bytes body, int64_t values, int level_bits) {
    if (level_bits < 1 || level_bits > 8 || values < 0) throw Malformed{};
    Reader page(body);
    Reader in(page.take(load<uint32_t>(page.take(4).begin)));
    RowStarts starts;
    const uint64_t mask = (1u << level_bits) - 1;
    for (uint64_t left = values; left;) {
        const uint64_t header = in.varint();
        const bool is_first = left == static_cast<uint64_t>(values);
        if (header < 2) throw Malformed{};
        if (!(header & 1)) {
            const uint64_t run = std::min(header >> 1, left);
            const bool is_start = in.byte() == 0;
            if (is_first) starts.starts_with_one = is_start;
            starts.count += is_start ? run : 0;
            left -= run;
            continue;
        }
        for (uint64_t group = 0; group < header >> 1 && left; ++group) {
            const uint64_t count = std::min<uint64_t>(left, 8);
            const Bytes packed = in.take((count * level_bits + 7) / 8);
            uint64_t levels = 0;
            std::memcpy(&levels, packed.begin, packed.size());
            if (is_first && !group) starts.starts_with_one = !(levels & mask);
            for (uint64_t i = 0; i < count; ++i) starts.count += !(levels >> (i * level_bits) & mask);
            left -= count;
        }
    }
    return starts;
}

}  // namespace ingest::parquet
