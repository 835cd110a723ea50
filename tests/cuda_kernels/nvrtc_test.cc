// The device headers stand alone. Compiling them needs no GPU.
#include <gtest/gtest.h>
#include <nvrtc.h>

#include <string>
#include <vector>

namespace {

constexpr char kSource[] = R"(
#include "piazzi/evaluation/internal/evaluation_kernels.cuh"

struct Decay {
  static constexpr int kResiduals = 1, kData = 2;

  template <typename S, typename T>
  void operator()(const S* data, const T* curve, const T* offset, T* residual) const {
    residual[0] = curve[0] * exp(-curve[1] * data[0]) + offset[0] - data[1];
  }
};
using SlotList = piazzi::internal::Slots<2, 1>;
)";

TEST(Nvrtc, CompilesTheEvaluationKernelsOfAFunctorGivenAsSource) {
  const std::vector<const char*> names = {"cmath",  "cstdint",     "cstring",
                                          "limits", "type_traits", "utility"};
  const std::vector<const char*> headers(
      names.size(), "#include \"cuda_kernels/run_time/standard_library.cuh\"\n");
  const char* const kernels[] = {"piazzi::internal::CostKernel<Decay, SlotList>",
                                 "piazzi::internal::LinearizeKernel<Decay, SlotList, 0, 1>",
                                 "piazzi::internal::GradientKernel<Decay, SlotList, 0>"};
  const char* const options[] = {"-std=c++17", "-arch=sm_80", "-default-device", "-I.",
                                 "-Iinclude"};
  nvrtcProgram program = nullptr;
  ASSERT_EQ(nvrtcCreateProgram(&program, kSource, "decay.cu", static_cast<int>(names.size()),
                               headers.data(), names.data()),
            NVRTC_SUCCESS);
  for (const char* kernel : kernels) nvrtcAddNameExpression(program, kernel);
  const nvrtcResult result = nvrtcCompileProgram(program, std::size(options), options);
  size_t size = 0;
  nvrtcGetProgramLogSize(program, &size);
  std::string log(size, '\0');
  nvrtcGetProgramLog(program, log.data());
  ASSERT_EQ(result, NVRTC_SUCCESS) << log;

  nvrtcGetCUBINSize(program, &size);
  std::string code(size, '\0');
  nvrtcGetCUBIN(program, code.data());
  for (const char* kernel : kernels) {
    const char* symbol = nullptr;
    ASSERT_EQ(nvrtcGetLoweredName(program, kernel, &symbol), NVRTC_SUCCESS);
    EXPECT_NE(code.find(symbol), std::string::npos) << kernel;
  }
  nvrtcDestroyProgram(&program);
}

}  // namespace
