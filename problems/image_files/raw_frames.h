// What npy, NRRD and MetaImage files share: a short text, and then the samples.
#pragma once

#include <absl/strings/string_view.h>

#include <array>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "problems/image_files/frames.h"

namespace piazzi::internal {

enum class Storage { kPlain, kColumnMajor, kDeflated, kText };

// Maps a file into memory. Its reader takes the header off `rest`, and then calls SetSamples.
class RawFrames final : public Frames {
 public:
  explicit RawFrames(std::string path);

  // Takes lines "key SEPARATOR value" up to a blank one, or up to the one with the last key. Keys
  // are in lower case, and so are the values of all but that one.
  std::map<std::string, std::string> TakeFields(char separator, const std::string& last_key);
  // The samples are what is left. Those that are deflated or text are unpacked at once.
  void SetSamples(std::vector<int64_t> sizes, const Encoding& encoding,
                  Storage storage = Storage::kPlain);

  void Read(int64_t frame, float* target) const override;
  std::optional<FrameExtent> Locate(int64_t frame) const override;

  absl::string_view rest;

 private:
  void Inflate(int64_t bytes);
  void ParseText();

  std::string path_, unpacked_;
  std::shared_ptr<void> mapping_;
  Encoding encoding_;
  bool column_major_ = false;
};

// From C's names and their like: "unsigned short", "uint16", "met_ushort".
Encoding EncodingNamed(absl::string_view name, bool big_endian);

// Sets as many coordinates as there are numbers for.
void Assign(const std::vector<double>& numbers, std::array<double, 3>& point, double unit = 1);

void WriteSamples(const Image& image, Samples samples, OutputFile& file);

}  // namespace piazzi::internal
