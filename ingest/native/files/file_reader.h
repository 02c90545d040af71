// Reads ranges of local files. It is in the kernel because it is called for each row.
#pragma once

#include <exception>
#include <optional>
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

// Shuffled rows hop from file to file, so it keeps files open until `finish`. Each reader may hold one. Any more come
// from a small allowance that all readers share, so that many workers cannot use up the process's descriptors.
class FileReader {
public:
    FileReader() = default;
    FileReader(const FileReader&) = delete;
    ~FileReader();

    void read(const ListedFile& file, uint64_t offset, uint8_t* out, size_t size);
    // As `read`, but bytes that are not in the system's page cache are `Unreadable`. So are all bytes on a file system
    // that cannot tell, as FUSE cannot.
    void read_cached(const ListedFile& file, uint64_t offset, uint8_t* out, size_t size);
    // Checks that the files are still as they were listed, and closes them. Use nothing that was read before this.
    void finish();

private:
    struct OpenFile {
        const ListedFile* listed;
        int descriptor;
    };

    int descriptor_of(const ListedFile& file);
    bool may_open_another();
    void check_and_close_last();

    std::vector<OpenFile> open_;
    size_t borrowed_ = 0;              // From the shared allowance.
    std::optional<size_t> allowance_;  // Its size, which takes a system call to learn.
};

}  // namespace ingest
