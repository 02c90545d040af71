#include "image/libjpeg.h"

#include <dlfcn.h>

#include <stdexcept>

namespace ingest::image {
namespace {

// Words from the warnings about a file whose pixels are all there. TensorFlow and browsers read such files.
constexpr const char* kHarmless[] = {"extraneous bytes", "JFIF revision", "Adobe color transform", "Invalid SOS parameters"};

}  // namespace

Libjpeg::Libjpeg(const std::string& path) {
    void* const handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);  // It stays loaded for good.
    if (!handle) throw std::runtime_error(dlerror());
    auto find = [&](auto& function, const char* name) {
        function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(dlsym(handle, name));
        if (!function) throw std::runtime_error(std::string("it has no ") + name);
    };
    find(standard_errors_, "jpeg_std_error");
    find(create_, "jpeg_CreateDecompress");
    find(destroy_, "jpeg_destroy_decompress");
    find(set_source_, "jpeg_mem_src");
    find(read_header_, "jpeg_read_header");
    find(start_, "jpeg_start_decompress");
    find(crop_, "jpeg_crop_scanline");
    find(skip_rows_, "jpeg_skip_scanlines");
    find(read_rows_, "jpeg_read_scanlines");
    find(finish_, "jpeg_finish_decompress");

    // The library refuses a wrong version, and then a wrong size. Each refusal carries the right number.
    auto number_in_refusal = [&] {
        JpegReader reader(*this, nullptr);
        try {
            reader.create();
        } catch (const JpegError&) {
        }
        return reader.errors_.message_numbers[0];
    };
    version_ = number_in_refusal();
    struct_size_ = number_in_refusal();
    if ((version_ != 62 && version_ != 70 && version_ != 80) || struct_size_ < offsetof(Decompressor, rest) ||
        struct_size_ > sizeof(Decompressor))
        throw std::runtime_error("its ABI has the unknown version " + std::to_string(version_));
}

// The library reports an error through a callback that must not return, and C++ exceptions cannot pass through its
// frames. So the callback jumps back here. `call` must hold nothing that has a destructor.
template <class Call>
void JpegReader::guarded(Call call) {
    if (setjmp(return_point_)) throw JpegError{message_};
    call();
}

void JpegReader::on_error(Decompressor* info) {
    auto* const self = static_cast<JpegReader*>(info->client);
    info->errors->format_message(info, self->message_);
    std::longjmp(self->return_point_, 1);
}

// One harmless oddity often brings more warnings after it, so only the first warning is judged.
void JpegReader::on_message(Decompressor* info, int level) {
    auto* const self = static_cast<JpegReader*>(info->client);
    if (level >= 0 || self->has_warned_) return;
    self->has_warned_ = true;
    info->errors->format_message(info, self->message_);
    for (const char* words : kHarmless)
        if (std::strstr(self->message_, words)) return;
    std::longjmp(self->return_point_, 1);
}

JpegReader::JpegReader(const Libjpeg& library, std::nullptr_t) : library_(library) {
    info_.errors = library.standard_errors_(&errors_);
    info_.client = this;
    errors_.on_error = on_error;
    errors_.on_message = on_message;
}

JpegReader::JpegReader(const Libjpeg& library) : JpegReader(library, nullptr) { create(); }

JpegReader::~JpegReader() { library_.destroy_(&info_); }

void JpegReader::create() {
    guarded([&] { library_.create_(&info_, library_.version_, library_.struct_size_); });
}

void JpegReader::read_header(Bytes file) {
    guarded([&] {
        library_.set_source_(&info_, file.begin, file.size());
        library_.read_header_(&info_, true);
    });
}

void JpegReader::start(ColorSpace space, unsigned shrink) {
    info_.output_space = space;
    info_.scale_numerator = 1;
    info_.scale_denominator = shrink;
    guarded([&] { library_.start_(&info_); });
}

void JpegReader::keep_columns(unsigned& left, unsigned& width) {
    guarded([&] { library_.crop_(&info_, &left, &width); });
}

void JpegReader::skip_rows(unsigned count) {
    guarded([&] { library_.skip_rows_(&info_, count); });
}

void JpegReader::read_rows(uint8_t** rows, unsigned count) {
    unsigned done = 0;
    guarded([&] {
        for (unsigned more = 1; more && done < count; done += more)
            more = library_.read_rows_(&info_, rows + done, count - done);
    });
    if (done < count) throw JpegError{"it has too few rows"};
}

void JpegReader::finish() {
    guarded([&] { library_.finish_(&info_); });
}

}  // namespace ingest::image
