cmake_minimum_required(VERSION 3.18)
project(ingest LANGUAGES CXX)

option(INGEST_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(INGEST_PORTABLE "Build without SSE2 and AVX2, to test the path that other processors take" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ingest/native/*.cpp)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS ingest/native/*.h)

# The nodes of a cluster compare a digest of the source, since two machines compile it to different bytes.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources} ${headers})
set(digest "")
foreach(path IN LISTS sources headers)
  file(SHA256 ${path} digest_of_file)
  string(SHA256 digest "${digest}${digest_of_file}")
endforeach()
file(CONFIGURE OUTPUT source_digest.cpp CONTENT "const char* source_digest = \"${digest}\";\n")

nanobind_add_module(_ingest_kernel NOMINSIZE ${sources} ${CMAKE_CURRENT_BINARY_DIR}/source_digest.cpp)
target_include_directories(_ingest_kernel PRIVATE ingest/native)
target_compile_options(_ingest_kernel PRIVATE -Wall -Wextra)

if(INGEST_PORTABLE)
  target_compile_definitions(_ingest_kernel PRIVATE INGEST_PORTABLE)
endif()

if(INGEST_SANITIZE)
  target_compile_definitions(_ingest_kernel PRIVATE INGEST_SANITIZE)
  target_compile_options(_ingest_kernel PRIVATE -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_link_options(_ingest_kernel PRIVATE -fsanitize=address,undefined)
endif()

install(TARGETS _ingest_kernel LIBRARY DESTINATION .)
