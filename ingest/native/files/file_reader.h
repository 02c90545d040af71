// Reads ranges of local files. It is in the kernel because it is called for each row.
#pragma once

#include <exception>
#include <string>

#include "core/bytes.h"

namespace ingest {

// A local file as it was when it was listed.
struct ListedFile {
    std::string path;
    uint64_t size;
    double modified;  // As Python's `st_mtime` has it.
};

// A file could not be read, or does not hold what was expected. It gives no reason, because the caller then loads the
// same bytes in the ordinary way, which retries, and tells a changed file from a damaged one.
struct Unreadable : std::exception {
    const char* what() const noexcept override { return "rows could not be read from their file"; }
};

// It keeps only the latest file open, so that many workers cannot use up the process's descriptors.
class FileReader {
public:
    FileReader() = default;
    FileReader(const FileReader&) = delete;
    ~FileReader();

    void read(const ListedFile& file, uint64_t offset, uint8_t* out, size_t size);
    // As `read`, but bytes that are not in the system's page cache are `Unreadable`. So are all bytes on a file system
    // that cannot tell, as FUSE cannot.
    void read_cached(const ListedFile& file, uint64_t offset, uint8_t* out, size_t size);
    // Checks that the latest file is still as it was listed. Nothing that was read may be used before this.
    void finish();

private:
    int descriptor_of(const ListedFile& file);

    const ListedFile* file_ = nullptr;
    int descriptor_ = -1;
};

}  // namespace ingest
