// What tests need from the machine: real data, and a GPU if there is one.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "piazzi/base/context.h"
#include "piazzi/base/internal/backend.h"

namespace piazzi::testing {

// A file under $PIAZZI_DATA, which by default is ../shared/data.
std::string DataPath(const std::string& name);

// Whether $PIAZZI_BRIEF_TESTS is set, as it is for tools that slow a program a hundredfold. Tests
// that repeat themselves then do so less often. None is left out.
bool Brief();

// One context for the whole program, since opening a GPU takes a second.
Context& SharedContext();

// A suite that runs once on each device, and visibly skips the GPU where there is none:
//
//   using VectorTest = OnEachDevice;
//   PIAZZI_ON_EACH_DEVICE(VectorTest);
//   TEST_P(VectorTest, Adds) { ... }
class OnEachDevice : public ::testing::TestWithParam<Device> {
 protected:
  void SetUp() override;
  static Device device() { return GetParam(); }
  static internal::Backend& backend();
};

}  // namespace piazzi::testing

#define PIAZZI_ON_EACH_DEVICE(suite)                                                          \
  INSTANTIATE_TEST_SUITE_P(, suite,                                                           \
                           ::testing::Values(::piazzi::Device::kCpu, ::piazzi::Device::kGpu), \
                           [](const auto& test) { return test.index == 0 ? "Cpu" : "Gpu"; })

#define PIAZZI_SKIP_WITHOUT_GPU()                                               \
  if (const auto gpu = ::piazzi::testing::SharedContext().OpenGpu(); !gpu.ok()) \
  GTEST_SKIP() << "no GPU: " << gpu.status().message()

#define PIAZZI_SKIP_WITHOUT_FILE(path) \
  if (!std::filesystem::exists(path)) GTEST_SKIP() << "no data: " << (path)

// For a Result, which must be an lvalue.
#define ASSERT_OK(result) ASSERT_TRUE((result).ok()) << (result).status().message()
