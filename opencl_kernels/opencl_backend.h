// An OpenCL 1.2 device as the kernels of this folder see it.
#pragma once

#include <CL/cl.h>

#include <array>
#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "base/opencl_module.h"

namespace piazzi::internal {

// Throws Failure, which names `what` was being done.
void Check(cl_int error, const char* what);

// Owns an OpenCL object.
template <typename Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

// OpenCL's buffers have no addresses, so each gets a range of the host's that has no memory behind
// it. A pointer into that range stands for the buffer and an offset.
class OpenClBackend final : public Backend {
 public:
  OpenClBackend(ThreadPool& threads, cl_device_id device);
  ~OpenClBackend() override;

  bool is_gpu() const override { return true; }
  void Upload(void* target, const void* host, int64_t bytes) override;
  void Download(void* host, const void* source, int64_t bytes) override;
  void Copy(void* target, const void* source, int64_t bytes) override;
  void Zero(void* target, int64_t bytes) override;
  void Synchronize() override;

  cl_device_id device() const { return device_; }
  cl_context context() const { return context_.get(); }
  cl_command_queue queue() const { return queue_.get(); }

  struct Place {
    cl_mem buffer = nullptr;
    size_t offset = 0;  // In bytes.
  };
  Place Locate(const void* address) const;

  // Compiles blur_pass.cl and `source` with these options, once.
  cl_kernel Kernel(const char* source, const char* name, const std::string& options = "");

  // Queues a kernel in groups of `group` items along the first axis, whose count is rounded up. A
  // pointer to floats becomes the two arguments of an ARRAY, and all else is passed by value.
  template <typename... Arguments>
  void Launch(cl_kernel kernel, std::array<int64_t, 2> items, int group,
              const Arguments&... arguments) {
    cl_uint index = 0;
    (SetArgument(kernel, index, arguments), ...);
    Enqueue(kernel, items, group);
  }

 private:
  struct Program {
    Owned<cl_program> program;
    std::map<std::string, Owned<cl_kernel>> kernels;
  };

  void* AllocateOrNull(int64_t bytes) override;
  void Release(void* memory, int64_t bytes) noexcept override;
  AnyFunction FindInModule(const char* name) const override { return FindFunction(name); }

  template <typename T>
  void SetArgument(cl_kernel kernel, cl_uint& index, const T& value) const {
    if constexpr (std::is_convertible_v<T, const float*>) {
      const Place place = Locate(value);
      SetArgument(kernel, index, place.buffer);
      SetArgument(kernel, index, static_cast<cl_long>(place.offset / sizeof(float)));
    } else {
      // NOLINTNEXTLINE(bugprone-sizeof-expression): a buffer is passed as its handle.
      Check(clSetKernelArg(kernel, index++, sizeof(T), &value), "passing a kernel's argument");
    }
  }
  void Enqueue(cl_kernel kernel, std::array<int64_t, 2> items, int group);

  cl_device_id device_;
  Owned<cl_context> context_;
  Owned<cl_command_queue> queue_;
  std::map<const void*, Owned<cl_mem>> buffers_;  // By the start of their addresses.
  std::map<std::pair<const char*, std::string>, Program> programs_;
};

template <typename T>
T DeviceProperty(cl_device_id device, cl_device_info name) {
  T value{};
  Check(clGetDeviceInfo(device, name, sizeof(T), &value, nullptr), "reading the device's limits");
  return value;
}

// Offers a family of kernels. The implementation's constructor takes an OpenClBackend&.
template <typename Family, typename Implementation>
bool OfferKernels() {
  return Register<GpuKernelsKey<Family>>([](Backend& backend) -> Family* {
    return new Implementation(static_cast<OpenClBackend&>(backend));
  });
}

// The text of the .cl files.
extern const char kBlurPassSource[], kDirectBlurSource[], kRecursiveBlurSource[], kPixelsSource[];

}  // namespace piazzi::internal
