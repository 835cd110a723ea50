// Lists of a COLMAP model's records, as flags give them: ids, ranges such as 3-8 and names, between
// commas; or @FILE, with one on each line. These throw a Failure that starts with the flag.
#pragma once

#include <string>
#include <vector>

#include "piazzi/problems/bundle_adjustment/colmap_model.h"

namespace piazzi::cli {

struct IdList {
  const char* flag;
  std::string text = {};

  // Empty if the list is in the text itself.
  std::string path() const { return text.rfind('@', 0) == 0 ? text.substr(1) : ""; }

  std::vector<uint32_t> Images(const ColmapModel& model) const;
  std::vector<uint32_t> Cameras(const ColmapModel& model) const;
  std::vector<uint64_t> Points(const ColmapModel& model) const;
};

}  // namespace piazzi::cli
