// The libjpeg-turbo that Pillow is linked to, loaded at run time so that building needs neither it nor its headers.
//
// The structs declare only the leading fields that are used here. Those are the same in every version of libjpeg's
// ABI (6.2, 7 and 8), and the library is asked for its version and for the real size of its struct.
#pragma once

#include <csetjmp>
#include <string>

#include "core/bytes.h"

namespace ingest::image {

enum class ColorSpace : int { grey = 1, rgb = 2, cmyk = 4, ycck = 5, rgba = 12 };

struct Decompressor;

struct ErrorManager {  // jpeg_error_mgr
    void (*on_error)(Decompressor*);
    void (*on_message)(Decompressor*, int level);
    void (*print_message)(Decompressor*);
    void (*format_message)(Decompressor*, char* text);
    void (*reset)(Decompressor*);
    int message_code;
    int message_numbers[20];
    void* rest[32];
};

struct Decompressor {  // jpeg_decompress_struct
    ErrorManager* errors;
    void *memory, *progress, *client;
    int is_decompressor, state;
    void* source;
    unsigned width, height;
    int components;
    ColorSpace stored_space, output_space;
    unsigned scale_numerator, scale_denominator;
    double gamma;
    int options[12];
    unsigned output_width, output_height;
    void* rest[128];
};

class Libjpeg {
public:
    // `path` is the library, or any library that is linked to it. Throws std::runtime_error if that is no libjpeg-turbo.
    explicit Libjpeg(const std::string& path);

private:
    friend class JpegReader;

    int version_ = 0;
    size_t struct_size_ = 0;
    ErrorManager* (*standard_errors_)(ErrorManager*);
    void (*create_)(Decompressor*, int version, size_t size);
    void (*destroy_)(Decompressor*);
    void (*set_source_)(Decompressor*, const uint8_t*, unsigned long size);
    int (*read_header_)(Decompressor*, int require_image);
    int (*start_)(Decompressor*);
    void (*crop_)(Decompressor*, unsigned* left, unsigned* width);
    unsigned (*skip_rows_)(Decompressor*, unsigned count);
    unsigned (*read_rows_)(Decompressor*, uint8_t** rows, unsigned count);
    int (*finish_)(Decompressor*);
};

// What the library says is wrong with a file.
struct JpegError {
    std::string message;
};

// Reads one file. Its methods throw JpegError for the library's errors, and for all but its harmless warnings.
class JpegReader {
public:
    explicit JpegReader(const Libjpeg& library);
    JpegReader(const JpegReader&) = delete;
    ~JpegReader();

    const Decompressor& info() const { return info_; }
    bool has_warned() const { return has_warned_; }

    void read_header(Bytes file);
    void start(ColorSpace space, unsigned shrink);
    // The library moves `left` back to the start of a block, and widens `width` to match.
    void keep_columns(unsigned& left, unsigned& width);
    void skip_rows(unsigned count);
    void read_rows(uint8_t** rows, unsigned count);
    void finish();

private:
    friend class Libjpeg;

    JpegReader(const Libjpeg& library, std::nullptr_t);
    void create();
    template <class Call>
    void guarded(Call call);
    static void on_error(Decompressor* info);
    static void on_message(Decompressor* info, int level);

    const Libjpeg& library_;
    Decompressor info_{};
    ErrorManager errors_{};
    std::jmp_buf return_point_;
    char message_[256] = {};
    bool has_warned_ = false;
};

}  // namespace ingest::image
