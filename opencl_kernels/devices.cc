// Finds the machine's OpenCL devices, and opens one.
#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "opencl_kernels/opencl_backend.h"

namespace piazzi::internal {
namespace {

std::vector<cl_platform_id> PlatformsOf(decltype(&clGetPlatformIDs) list) {
  cl_uint count = 0;
  if (list == nullptr || list(0, nullptr, &count) != CL_SUCCESS) return {};
  std::vector<cl_platform_id> platforms(count);
  if (count > 0) Check(list(count, platforms.data(), nullptr), "listing the drivers");
  return platforms;
}

// Containers get NVIDIA's driver without the file that announces it to the loader.
std::vector<cl_platform_id> Platforms() {
  std::vector<cl_platform_id> platforms = PlatformsOf(clGetPlatformIDs);
  void* driver = dlopen("libnvidia-opencl.so.1", RTLD_LAZY);
  void* find = driver != nullptr ? dlsym(driver, "clGetExtensionFunctionAddress") : nullptr;
  if (find == nullptr) return platforms;
  void* list = reinterpret_cast<void* (*)(const char*)>(find)("clIcdGetPlatformIDsKHR");
  for (cl_platform_id platform : PlatformsOf(reinterpret_cast<decltype(&clGetPlatformIDs)>(list))) {
    if (std::count(platforms.begin(), platforms.end(), platform) == 0)
      platforms.push_back(platform);
  }
  return platforms;
}

OpenClInfo Describe(cl_device_id device) {
  // An integrated GPU has the processor's memory, whose speed is that of so few multiprocessors.
  constexpr int kIntegratedUnits = 4;
  const int units = DeviceProperty<cl_int>(device, CL_DEVICE_MAX_COMPUTE_UNITS);
  const bool integrated = DeviceProperty<cl_bool>(device, CL_DEVICE_HOST_UNIFIED_MEMORY) != 0;
  OpenClInfo info;
  info.name = DeviceProperty<std::array<char, 1024>>(device, CL_DEVICE_NAME).data();
  info.is_gpu = (DeviceProperty<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
  info.multiprocessors = integrated ? std::min(units, kIntegratedUnits) : units;
  info.total_bytes = DeviceProperty<cl_long>(device, CL_DEVICE_GLOBAL_MEM_SIZE);
  info.largest_array_bytes = DeviceProperty<cl_long>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  return info;
}

struct Candidate {
  cl_device_id device;
  OpenClInfo info;
};

// GPUs first, and of those the largest.
std::vector<Candidate> Candidates() {
  static std::mutex mutex;  // Some drivers do not start safely on two threads at once.
  const std::lock_guard lock(mutex);
  std::vector<Candidate> candidates;
  for (cl_platform_id platform : Platforms()) {
    cl_uint count = 0;
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS) continue;
    std::vector<cl_device_id> devices(count);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, devices.data(), nullptr);
    for (cl_device_id device : devices) candidates.push_back({device, Describe(device)});
  }
  std::stable_sort(candidates.begin(), candidates.end(), [](const auto& a, const auto& b) {
    return std::pair(a.info.is_gpu, a.info.multiprocessors) >
           std::pair(b.info.is_gpu, b.info.multiprocessors);
  });
  return candidates;
}

Candidate Choose() {
  const char* wanted = std::getenv("PIAZZI_OPENCL_DEVICE");
  std::string names;
  for (const Candidate& candidate : Candidates()) {
    const std::string& name = candidate.info.name;
    if (wanted == nullptr || name.find(wanted) != std::string::npos) return candidate;
    names += (names.empty() ? "" : ", ") + name;
  }
  throw Failure(Unavailable(names.empty() ? "no OpenCL driver offers a device"
                                          : "PIAZZI_OPENCL_DEVICE names none of " + names));
}

}  // namespace

extern "C" __attribute__((visibility("default"))) const OpenClModule kPiazziOpenClModule = {
    [] { return Choose().info; },
    [](ThreadPool& threads) -> std::unique_ptr<Backend> {
      return std::make_unique<OpenClBackend>(threads, Choose().device);
    }};

}  // namespace piazzi::internal
