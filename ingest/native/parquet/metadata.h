// What a Parquet file says of where its rows lie. No value is decoded here. All functions throw thrift::Malformed.
#pragma once

#include "core/bytes.h"

namespace ingest::parquet {

// One node of the schema's tree, which is stored depth first.
struct SchemaElement {
    Bytes encoded;
    Bytes name;
    int64_t type = -1, type_length = 0, repetition = 0, children = 0;
};

// A column chunk, a page and a page's location reach Python as rows of int64. -1 stands for "not given".
struct Chunk {
    int64_t codec = -1, values = -1, uncompressed_size = -1, size = -1, data_offset = -1, dictionary_offset = -1;
    int64_t index_offset = -1, index_size = -1;
    int64_t data_pages = -1;
    int64_t text_size = -1;  // The bytes of all strings, once they are decoded.
    int64_t nulls = -1;
    int64_t bound_size = -1;  // The length of the shorter of the least and the greatest value.
    int64_t uses_dictionary = 0;
    int64_t is_elsewhere = 0;  // It lies in another file.
};

struct Page {
    int64_t offset = 0, header_size = 0, size = -1, uncompressed_size = -1, type = -1;
    int64_t values = -1, rows = -1, encoding = -1, repetition_encoding = -1, checksum = -1;
};

struct PageLocation {
    int64_t offset = -1, size = -1, first_row = -1;
};

struct Footer {
    Bytes schema;        // An encoded list, for `read_schema`.
    Bytes arrow_schema;  // The value of the key "ARROW:schema".
    Bytes writer;
    int64_t rows = -1;
    bool is_encrypted = false;
    std::vector<int64_t> group_rows;
    std::vector<Chunk> chunks;  // Every row group has the same number of them.
};

Footer read_footer(Bytes data);
std::vector<SchemaElement> read_schema(Bytes data);
std::vector<PageLocation> read_offset_index(Bytes data);

struct Pages {
    std::vector<Page> pages;
    bool ends_in_damage = false;
};

// The pages whose headers lie wholly in `data`, which starts with one. The last page's body may lie beyond.
Pages read_page_headers(Bytes data);

struct RowStarts {
    int64_t count = 0;
    bool starts_with_one = true;
};

// The rows that start in a version 1 data page of `values` values, given its uncompressed body.
RowStarts count_row_starts(Bytes body, int64_t values, int level_bits);

}  // namespace ingest::parquet
