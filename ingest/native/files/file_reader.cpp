#include "files/file_reader.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <utility>

#ifdef __APPLE__
#define st_mtim st_mtimespec
#endif

namespace ingest {

FileReader::~FileReader() {
    if (descriptor_ >= 0) close(descriptor_);
}

void FileReader::read(const ListedFile& file, uint64_t offset, uint8_t* out, size_t size) {
    if (pread(descriptor_of(file), out, size, offset) != static_cast<ssize_t>(size)) throw Unreadable{};
}

#ifdef RWF_NOWAIT
void FileReader::read_cached(const ListedFile& file, uint64_t offset, uint8_t* out, size_t size) {
    const iovec target{out, size};
    if (preadv2(descriptor_of(file), &target, 1, offset, RWF_NOWAIT) != static_cast<ssize_t>(size)) throw Unreadable{};
}
#else
void FileReader::read_cached(const ListedFile&, uint64_t, uint8_t*, size_t) { throw Unreadable{}; }
#endif

void FileReader::finish() {
    if (descriptor_ < 0) return;
    struct stat status;
    const bool is_known = !fstat(descriptor_, &status);
    close(std::exchange(descriptor_, -1));
    if (!is_known || static_cast<uint64_t>(status.st_size) != file_->size) throw Unreadable{};
    // The product is rounded by itself, as Python rounds it. A compiler may otherwise fuse it with the sum.
    const volatile double fraction = status.st_mtim.tv_nsec * 1e-9;
    if (status.st_mtim.tv_sec + fraction != file_->modified) throw Unreadable{};
}

int FileReader::descriptor_of(const ListedFile& file) {
    if (descriptor_ >= 0 && (file_ == &file || file_->path == file.path)) return descriptor_;
    finish();
    file_ = &file;
    if ((descriptor_ = open(file.path.c_str(), O_RDONLY | O_CLOEXEC)) < 0) throw Unreadable{};
    return descriptor_;
}

}  // namespace ingest
