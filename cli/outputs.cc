#include "cli/outputs.h"

#include <absl/strings/str_cat.h>

#include <filesystem>

#include "piazzi/base/status.h"

namespace piazzi::cli {
namespace {

// Neither need exist yet. Any number of outputs may share a device or a pipe.
bool IsSameFile(const std::string& a, const std::string& b) {
  std::error_code error;
  const auto resolve = [&](const std::string& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  };
  return resolve(a) == resolve(b) && !error && !std::filesystem::is_other(a, error);
}

}  // namespace

void Outputs::Add(const std::string& role, const std::string& path) {
  if (path.empty()) return;
  Spare(role, path);
  files_.emplace_back(role, path);
}

void Outputs::Spare(const std::string& role, const std::string& path) const {
  for (const auto& [own_role, own_path] : files_) {
    if (path.empty() || !IsSameFile(own_path, path)) continue;
    throw Failure(InvalidInput(
        absl::StrCat(own_path, ": ", own_role, " would replace ", role, "; choose another name")));
  }
}

}  // namespace piazzi::cli
