#include "opencl_kernels/opencl_backend.h"

#include <sys/mman.h>

#include <iterator>

#include "piazzi/base/internal/integer.h"

namespace piazzi::internal {

void Check(cl_int error, const char* what) {
  if (error == CL_SUCCESS) return;
  // A driver may put off allocating a buffer until its first use.
  if (error == CL_MEM_OBJECT_ALLOCATION_FAILURE || error == CL_OUT_OF_HOST_MEMORY) {
    throw Failure(Status(StatusCode::kOutOfMemory, std::string(what) + ": out of OpenCL memory"));
  }
  throw Failure(Status(StatusCode::kDeviceFailure,
                       std::string(what) + ": OpenCL error " + std::to_string(error)));
}

OpenClBackend::OpenClBackend(ThreadPool& threads, cl_device_id device)
    : Backend(threads), device_(device) {
  cl_int error = CL_SUCCESS;
  cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, &error);
  Check(error, "opening the device");
  context_ = {context, clReleaseContext};
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, &error);
  Check(error, "opening the device");
  queue_ = {queue, clReleaseCommandQueue};
  set_capacity(DeviceProperty<cl_long>(device, CL_DEVICE_GLOBAL_MEM_SIZE));
  Kernel(kPixelsSource, "Extend");  // A driver that cannot compile is of no use.
}

OpenClBackend::~OpenClBackend() {
  clFinish(queue());
  DropKernels();
}

void* OpenClBackend::AllocateOrNull(int64_t bytes) {
  cl_mem buffer = clCreateBuffer(context(), CL_MEM_READ_WRITE, bytes, nullptr, nullptr);
  if (buffer == nullptr) return nullptr;
  const Owned<cl_mem> owned(buffer, clReleaseMemObject);
  void* address = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) return nullptr;
  buffers_[address] = owned;
  return address;
}

// OpenCL keeps a buffer until the work that was queued on it is done.
void OpenClBackend::Release(void* memory, int64_t bytes) noexcept {
  buffers_.erase(memory);
  munmap(memory, bytes);
}

OpenClBackend::Place OpenClBackend::Locate(const void* address) const {
  if (address == nullptr) return {};
  const auto& [start, buffer] = *std::prev(buffers_.upper_bound(address));
  return {buffer.get(),
          static_cast<size_t>(static_cast<const char*>(address) - static_cast<const char*>(start))};
}

void OpenClBackend::Upload(void* target, const void* host, int64_t bytes) {
  if (bytes == 0) return;
  const Place to = Locate(target);
  Check(clEnqueueWriteBuffer(queue(), to.buffer, CL_TRUE, to.offset, bytes, host, 0, nullptr,
                             nullptr),
        "copying to the device");
}

void OpenClBackend::Download(void* host, const void* source, int64_t bytes) {
  if (bytes == 0) return;
  const Place from = Locate(source);
  Check(clEnqueueReadBuffer(queue(), from.buffer, CL_TRUE, from.offset, bytes, host, 0, nullptr,
                            nullptr),
        "copying from the device");
}

void OpenClBackend::Copy(void* target, const void* source, int64_t bytes) {
  if (bytes == 0) return;
  const Place from = Locate(source), to = Locate(target);
  Check(clEnqueueCopyBuffer(queue(), from.buffer, to.buffer, from.offset, to.offset, bytes, 0,
                            nullptr, nullptr),
        "copying on the device");
}

void OpenClBackend::Zero(void* target, int64_t bytes) {
  if (bytes == 0) return;
  const Place to = Locate(target);
  const cl_uchar zero = 0;
  Check(clEnqueueFillBuffer(queue(), to.buffer, &zero, 1, to.offset, bytes, 0, nullptr, nullptr),
        "clearing the device's memory");
}

void OpenClBackend::Synchronize() { Check(clFinish(queue()), "running kernels"); }

cl_kernel OpenClBackend::Kernel(const char* source, const char* name, const std::string& options) {
  Program& entry = programs_[{source, options}];
  cl_int error = CL_SUCCESS;
  if (entry.program == nullptr) {
    const char* texts[] = {kBlurPassSource, source};
    cl_program program = clCreateProgramWithSource(context(), 2, texts, nullptr, &error);
    Check(error, "compiling kernels");
    const Owned<cl_program> owned(program, clReleaseProgram);
    error = clBuildProgram(program, 1, &device_, ("-w " + options).c_str(), nullptr, nullptr);
    if (error == CL_BUILD_PROGRAM_FAILURE) {
      std::string log(1 << 16, '\0');
      clGetProgramBuildInfo(program, device_, CL_PROGRAM_BUILD_LOG, log.size(), log.data(),
                            nullptr);
      log.resize(std::strlen(log.c_str()));
      throw Failure(Status(StatusCode::kDeviceFailure, "compiling OpenCL kernels: " + log));
    }
    Check(error, "compiling kernels");
    entry.program = owned;
  }
  Owned<cl_kernel>& kernel = entry.kernels[name];
  if (kernel == nullptr) {
    cl_kernel made = clCreateKernel(entry.program.get(), name, &error);
    Check(error, "compiling kernels");
    kernel = {made, clReleaseKernel};
  }
  return kernel.get();
}

void OpenClBackend::Enqueue(cl_kernel kernel, std::array<int64_t, 2> items, int group) {
  const size_t all[] = {static_cast<size_t>(RoundUp(items[0], group)),
                        static_cast<size_t>(items[1])};
  const size_t together[] = {static_cast<size_t>(group), 1};
  Check(clEnqueueNDRangeKernel(queue(), kernel, 2, nullptr, all, together, 0, nullptr, nullptr),
        "launching a kernel");
}

}  // namespace piazzi::internal
