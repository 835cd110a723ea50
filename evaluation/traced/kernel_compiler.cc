#include "evaluation/traced/kernel_compiler.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <dlfcn.h>

#include <filesystem>
#include <fstream>
#include <optional>
#include <string_view>

#include "base/fingerprint.h"
#include "base/tuning_cache.h"

namespace piazzi::internal {
namespace {

constexpr const char* kOptions[] = {"-std=c++17", "-default-device", "-w"};
constexpr const char* kStandardHeaders[] = {"cmath",  "cstdint",     "cstring",
                                            "limits", "type_traits", "utility"};

std::string Digest(std::string_view bytes) {
  return absl::StrFormat(
      "%016x", Fingerprint().AddArray(bytes.data(), static_cast<int64_t>(bytes.size())).value());
}

// All that the code depends on.
std::string KeyOf(const KernelRequest& request) {
  static const std::string headers = [] {
    std::string all;
    for (const DeviceHeader& header : DeviceHeaders()) all += header.text;
    return Digest(all);
  }();
  return absl::StrCat("piazzi_kernel 1\n", headers, "\nsm_", request.architecture, "\n",
                      request.name, "\n", request.source, "\n");
}

// A file is the key, the symbol on a line, the cubin, and the digest of all those. The digest also
// finds a file that another process is still writing.
std::optional<CompiledKernel> Read(const std::string& path, const std::string& key) {
  constexpr uintmax_t kMaxBytes = 1 << 28;
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error), digest = Digest("").size();
  if (error || size < key.size() + digest || size > kMaxBytes) return std::nullopt;
  std::string bytes(size, '\0');
  std::ifstream(path, std::ios::binary).read(bytes.data(), static_cast<std::streamsize>(size));
  const std::string_view contents(bytes.data(), size - digest);
  const size_t end_of_symbol = contents.find('\n', key.size());
  if (contents.substr(0, key.size()) != key || end_of_symbol == std::string_view::npos ||
      Digest(contents) != bytes.substr(contents.size())) {
    return std::nullopt;
  }
  return CompiledKernel{bytes.substr(key.size(), end_of_symbol - key.size()),
                        std::string(contents.substr(end_of_symbol + 1))};
}

// If it fails, the next process compiles the kernel again.
void Write(const std::filesystem::path& path, const std::string& key,
           const CompiledKernel& kernel) {
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  std::filesystem::remove(path, ignored);
  const std::string contents = absl::StrCat(key, kernel.symbol, "\n", kernel.cubin);
  std::ofstream(path, std::ios::binary) << contents << Digest(contents);
}

CompiledKernel Compile(const KernelRequest& request, void* library) {
  // All of NVRTC's functions return 0 for success. Calling them by name needs no toolkit here.
  const auto call = [library](const char* name, auto... arguments) {
    return reinterpret_cast<int (*)(decltype(arguments)...)>(dlsym(library, name))(arguments...) ==
           0;
  };
  std::vector<const char*> names, texts, options(std::begin(kOptions), std::end(kOptions));
  for (const DeviceHeader& header : DeviceHeaders()) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  for (const char* name : kStandardHeaders) {
    names.push_back(name);
    texts.push_back("#include \"cuda_kernels/run_time/standard_library.cuh\"\n");
  }
  const std::string architecture = absl::StrCat("-arch=sm_", request.architecture);
  options.push_back(architecture.c_str());

  void* program = nullptr;
  const absl::Cleanup destroy = [&] { call("nvrtcDestroyProgram", &program); };
  const auto fetch = [&](const char* size_function, const char* function) {
    size_t size = 0;
    call(size_function, program, &size);
    std::string bytes(size, '\0');
    call(function, program, bytes.data());
    return bytes;
  };
  const char* symbol = nullptr;
  if (!call("nvrtcCreateProgram", &program, request.source.c_str(), "traced.cu",
            static_cast<int>(names.size()), texts.data(), names.data()) ||
      !call("nvrtcAddNameExpression", program, request.name.c_str()) ||
      !call("nvrtcCompileProgram", program, static_cast<int>(options.size()), options.data()) ||
      !call("nvrtcGetLoweredName", program, request.name.c_str(), &symbol)) {
    throw Failure(Unavailable(absl::StrCat(
        "NVRTC failed: ", fetch("nvrtcGetProgramLogSize", "nvrtcGetProgramLog").c_str())));
  }
  return {symbol, fetch("nvrtcGetCUBINSize", "nvrtcGetCUBIN")};
}

}  // namespace

CompiledKernel CompileKernel(const KernelRequest& request, FunctionRef<void*()> open_compiler) {
  const std::string key = KeyOf(request), folder = CacheFolder();
  if (folder.empty()) return Compile(request, open_compiler());
  const std::filesystem::path path = std::filesystem::path(folder) / "kernels" / Digest(key);
  if (std::optional<CompiledKernel> kept = Read(path, key)) return *kept;
  CompiledKernel kernel = Compile(request, open_compiler());
  Write(path, key, kernel);
  return kernel;
}

}  // namespace piazzi::internal
