#include "files/file_reader.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#ifdef __APPLE__
#define st_mtim st_mtimespec
#endif

namespace ingest {
namespace {

std::atomic<size_t> all_borrowed{0};

size_t allowance() {
    constexpr rlim_t kMost = 128, kShareOfLimit = 8;
    rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) ? 0 : std::min(limit.rlim_cur / kShareOfLimit, kMost);
}

}  // namespace

FileReader::~FileReader() {
    for (const OpenFile& file : open_) close(file.descriptor);
    all_borrowed -= borrowed_;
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
    while (!open_.empty()) check_and_close_last();
}

int FileReader::descriptor_of(const ListedFile& file) {
    for (auto each = open_.rbegin(); each != open_.rend(); ++each)
        if (each->listed == &file || each->listed->path == file.path) return each->descriptor;
    if (!may_open_another()) check_and_close_last();
    open_.reserve(open_.size() + 1);  // So that nothing can fail between opening the file and noting it.
    const int descriptor = open(file.path.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) throw Unreadable{};
    open_.push_back({&file, descriptor});
    return descriptor;
}

bool FileReader::may_open_another() {
    if (open_.size() <= borrowed_) return true;
    if (!allowance_) allowance_ = allowance();
    if (++all_borrowed > *allowance_) {
        --all_borrowed;
        return false;
    }
    ++borrowed_;
    return true;
}

void FileReader::check_and_close_last() {
    const auto [listed, descriptor] = open_.back();
    open_.pop_back();
    struct stat status;
    const bool is_known = !fstat(descriptor, &status);
    close(descriptor);
    if (!is_known || static_cast<uint64_t>(status.st_size) != listed->size) throw Unreadable{};
    // The product is rounded by itself, as Python rounds it. A compiler may otherwise fuse it with the sum.
    const volatile double fraction = status.st_mtim.tv_nsec * 1e-9;
    if (status.st_mtim.tv_sec + fraction != listed->modified) throw Unreadable{};
}

}  // namespace ingest
