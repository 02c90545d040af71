// Faulting in fresh pages costs more than parsing them, so large blocks are kept for reuse.
#include "core/buffer.h"

#include <pthread.h>
#include <sys/mman.h>

#include <cstdlib>
#include <map>
#include <mutex>
#include <new>

namespace ingest {
namespace {

#ifdef INGEST_SANITIZE
constexpr size_t kSmallestKept = SIZE_MAX;  // Sanitizers only watch what malloc gives out.
#else
constexpr size_t kSmallestKept = size_t{16} << 10;
#endif
// Smaller blocks come from malloc: page-aligned columns would all compete for the same cache sets.
constexpr size_t kSmallestMapped = size_t{256} << 10;
constexpr size_t kMostKept = size_t{640} << 20;

void* obtain(size_t size) {
    if (size < kSmallestMapped) return std::malloc(size);
    void* block = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED) return nullptr;
#ifdef MADV_HUGEPAGE
    madvise(block, size, MADV_HUGEPAGE);
#endif
    return block;
}

class Pool {
public:
    // May give more than `capacity`, and then updates it.
    void* take(size_t& capacity) {
        const size_t step = size_t{1} << (60 - __builtin_clzll(capacity));
        capacity = (capacity + step - 1) / step * step;
        {
            const std::lock_guard lock(mutex);
            const auto fit = spare_.lower_bound(capacity);
            if (fit != spare_.end() && fit->first <= capacity + capacity / 2) {
                void* block = fit->second;
                capacity = fit->first;
                kept_ -= capacity;
                spare_.erase(fit);
                used_ += capacity;
                return block;
            }
            // Blocks that no longer fit make way, so the total stays near the most ever in use.
            used_ += capacity;
            peak_ = std::max(peak_, used_);
            shrink_to(peak_ + peak_ / 16 - used_);
        }
        void* block = obtain(capacity);
        if (!block) {
            const std::lock_guard lock(mutex);
            peak_ = used_ -= capacity;
            throw std::bad_alloc();
        }
        return block;
    }

    void give(void* block, size_t capacity) {
        const std::lock_guard lock(mutex);
        // Among blocks of its size it is the next to be taken, since it may still be in the processor's cache.
        spare_.emplace_hint(spare_.lower_bound(capacity), capacity, block);
        used_ -= capacity;
        kept_ += capacity;
        shrink_to(kMostKept);
    }

    void clear() {
        const std::lock_guard lock(mutex);
        shrink_to(0);
        peak_ = used_;
    }

    std::mutex mutex;

private:
    void shrink_to(size_t bytes) {
        while (kept_ > bytes) {
            const auto largest = std::prev(spare_.end());
            if (largest->first < kSmallestMapped) std::free(largest->second);
            else munmap(largest->second, largest->first);
            kept_ -= largest->first;
            spare_.erase(largest);
        }
    }

    std::multimap<size_t, void*> spare_;
    size_t kept_ = 0, used_ = 0, peak_ = 0;
};

// Never destroyed: arrays may be freed after static destructors have run.
Pool& pool = *new Pool;

// A fork must not copy the lock while another thread holds it.
[[maybe_unused]] const int fork_guard =
    pthread_atfork([] { pool.mutex.lock(); }, [] { pool.mutex.unlock(); }, [] { pool.mutex.unlock(); });

}  // namespace

void release_spare_memory() { pool.clear(); }

Buffer::~Buffer() {
    if (capacity_ >= kSmallestKept) pool.give(data_, capacity_);
    else std::free(data_);
}

void Buffer::reserve(size_t capacity) {
    if (capacity <= capacity_) return;
    if (capacity > SIZE_MAX / 4) throw std::bad_alloc();
    Buffer larger;
    capacity = std::max<size_t>(capacity, 64);
    larger.data_ = static_cast<uint8_t*>(capacity >= kSmallestKept ? pool.take(capacity) : std::malloc(capacity));
    if (!larger.data_) throw std::bad_alloc();
    larger.capacity_ = capacity;
    larger.size_ = size_;
    if (size_) std::memcpy(larger.data_, data_, size_);
    swap(larger);
}

}  // namespace ingest
