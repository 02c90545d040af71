// The two structs of the Arrow C data interface. Their layout is fixed by Arrow's specification.
#pragma once

#include <cstdint>

namespace ingest::arrow {

struct CSchema {
    const char* format;
    const char* name;
    const char* metadata;
    int64_t flags;
    int64_t child_count;
    CSchema** children;
    CSchema* dictionary;
    void (*release)(CSchema*);
    void* owner;
};

struct CArray {
    int64_t length;
    int64_t null_count;
    int64_t offset;
    int64_t buffer_count;
    int64_t child_count;
    const void** buffers;
    CArray** children;
    CArray* dictionary;
    void (*release)(CArray*);  // null once the array has been released, or taken over by its importer
    void* owner;
};

}  // namespace ingest::arrow
