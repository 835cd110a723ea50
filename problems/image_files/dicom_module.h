// What libpiazzi_dicom offers. It is opened on first use, since GDCM takes longer to load than a
// small problem takes to solve.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace piazzi::internal::dicom {

using Fields = std::map<uint32_t, std::string>;

struct StoredHeader {
  Fields shared;
  std::vector<Fields> frames;
  uint64_t bytes = 0;
};

struct Module {
  // False if the header is damaged.
  bool (*read_header)(const std::string& path, StoredHeader& header);
  // Empty unless the file has all of `size` bytes of pixels.
  std::vector<char> (*read_pixels)(const std::string& path, uint64_t header_bytes, uint64_t size);
};

inline constexpr char kModuleSymbol[] = "piazzi_dicom_module";

const Module& TheModule();

}  // namespace piazzi::internal::dicom
