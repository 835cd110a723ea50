#include "base/tuning_cache.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <cstdlib>
#include <filesystem>

#include "base/files/file.h"
#include "base/files/text.h"

namespace piazzi::internal {
namespace {

// Raise it when a change to a kernel makes earlier timings worthless.
constexpr int kVersion = 1;

std::string Identity(const GpuInfo& gpu) {
  std::string identity =
      absl::StrCat(gpu.name, "-sm", gpu.compute_capability, "x", gpu.multiprocessors);
  for (char& letter : identity) letter = absl::ascii_isalnum(letter) ? letter : '-';
  return identity;
}

ShapeChoices Read(const std::string& path, const GpuInfo& gpu) {
  TextScanner text(path);
  const auto expect = [&](const char* key) {
    if (!text.NextLine() || text.Word("a key") != key) {
      text.Fail(absl::StrCat("the line `", key, "` is missing"));
    }
  };
  expect("piazzi_tuning");
  if (const int64_t version = text.Integer("the version"); version != kVersion) {
    text.Fail(absl::StrCat("its version is ", version, ", not ", kVersion));
  }
  expect("gpu");
  if (const std::string_view identity = text.Word("the GPU"); identity != Identity(gpu)) {
    text.Fail(absl::StrCat("it is for the GPU ", Quoted(identity), ", not ", Identity(gpu)));
  }
  expect("kernels");
  ShapeChoices choices;
  for (int64_t left = text.Integer("the count of kernels", 0, 1000); left > 0; --left) {
    expect("kernel");
    const std::string kernel(text.Word("the kernel"));
    choices[kernel] = text.Word("the shape");
    text.EndLine();
  }
  if (text.NextLine()) text.Fail("it goes on after its last kernel");
  return choices;
}

}  // namespace

std::string CacheFolder() {
  if (const char* folder = std::getenv("PIAZZI_CACHE")) return folder;
  for (const auto& [variable, below] :
       {std::pair("XDG_CACHE_HOME", "piazzi"), std::pair("HOME", ".cache/piazzi")}) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && *folder != '\0') return std::filesystem::path(folder) / below;
  }
  return {};
}

std::string TuningCachePath(const GpuInfo& gpu) {
  const std::filesystem::path folder = CacheFolder();
  return folder.empty() ? "" : folder / ("tuning-" + Identity(gpu) + ".txt");
}

void WriteTuningCache(const std::string& path, const GpuInfo& gpu, const ShapeChoices& choices) {
  std::error_code error;  // Opening the file reports it.
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), error);
  OutputFile file(path);
  file.Write(absl::StrCat("piazzi_tuning ", kVersion, "\ngpu ", Identity(gpu), "\nkernels ",
                          choices.size(), "\n"));
  for (const auto& [kernel, shape] : choices) {
    file.Write(absl::StrCat("kernel ", kernel, " ", shape, "\n"));
  }
  file.Commit();
}

void LoadTuningCache(const std::string& path, const GpuInfo& gpu, LaunchShapes& shapes) {
  std::error_code error;
  if (!std::filesystem::exists(path, error)) return;
  try {
    shapes.choices = Read(path, gpu);
  } catch (const Failure& failure) {
    shapes.warnings.push_back(
        absl::StrCat("the tuning cache is ignored: ", failure.what(), "; run `piazzi tune` again"));
  }
}

}  // namespace piazzi::internal
